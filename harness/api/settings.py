"""An experiment's settings as people write them: in any letter case, as lists, or with commas."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from harness.backends import weights
from harness.backends.params import flattened, parse_params
from harness.core import UsageError, snake_case
from harness.report.settings import natural

# By kind. Several values of one of these are a sweep.
MODEL = {"effort": str, "max_output_tokens": int, "temperature": float, "top_p": float, "system": str, "dtype": str}
MODEL |= {"base_url": str, "window": int, "server_args": str}
PROBLEMS = {"seed": int, "format": str, "mode": str, "chunk": int, "ask": str, "history": str}
# These take one value.
OF_MODEL = {"price": str, "concurrency": int, "timeout": float, "device": str}
OF_PROBLEMS = {"task": str, "length": str, "samples": int, "draws": int}
OF_COMMAND = {"budget": float, "out": str, "ratio": float, "fail_under": str}
OF_COMMAND |= dict.fromkeys(["batch", "fresh", "reuse", "dry_run", "json"], bool)
SWEPT, SINGLE = MODEL | PROBLEMS, OF_MODEL | OF_PROBLEMS | OF_COMMAND

SYNONYMS = {"models": "model", "tasks": "task", "lengths": "length", "options": "set", "params": "param"}
WHOLE = ("system", "base_url", "server_args")  # A comma in one is part of it.
LISTS = ("price", "task", "length")  # Their one value may be a list.
KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
HIGHEST_TEMPERATURE = 2  # that providers take

Settings = dict[str, Any]  # Swept ones are lists, as are the values within `set` and `param`.


def read_settings(given: Mapping[str, Any], folder: Path | None, mistakes: list[str]) -> Settings:
    """Paths are relative to `folder`. What cannot be read is added to `mistakes`, and left out."""
    settings: Settings = {}
    for spelling, value in given.items():
        name = snake_case(spelling).lstrip("_")
        name = SYNONYMS.get(name, name)
        try:
            if value is not None and settings.setdefault(name, read := _read(name, value, folder, mistakes)) != read:
                raise UsageError(f"{name} is given twice. Keep one, with a list for several values.")
        except UsageError as error:
            mistakes.append(str(error))
    return settings


def _read(name: str, value: Any, folder: Path | None, mistakes: list[str]) -> Any:
    if name == "model":
        return [entry for each in _listed(name, value) for entry in _models(each, folder, mistakes)]
    if name == "set":
        return _options(value, folder)
    if name == "param":
        if not isinstance(value, Mapping):  # Words of a command line, whose JSON may hold commas and lists.
            return {name: [each] for name, each in flattened(parse_params(value, ())).items()}
        return {name: _listed(name, each) for name, each in flattened(value).items()}
    if name in LISTS and isinstance(value, list | tuple | range):
        value = ",".join(map(str, _listed(name, value)))
    if name in SINGLE:
        converted = _converted(name, value, SINGLE[name])
        return str(folder / Path(converted).expanduser()) if folder and name == "out" else converted
    if name not in SWEPT:
        raise UsageError.unknown("setting", name, ["model", "set", "param", *SWEPT, *SINGLE])
    parts = [part for each in _listed(name, value) for part in ([each] if name in WHOLE else split(name, each, folder))]
    values = [_converted(name, part, SWEPT[name]) for part in parts]
    if name == "temperature" and len(values) > 1 and max(values) > HIGHEST_TEMPERATURE:
        raise UsageError(f"temperature has {max(values):g} after a comma. Commas separate values: write 0.7, not 0,7.")
    return [_beside(folder, each) if name == "format" and Path(each).suffix else each for each in values]


def split(name: str, value: Any, folder: Path | None = None) -> list[Any]:
    if (
        not isinstance(value, str)
        or "," not in value
        or _exists(folder, value)
        or _exists(folder, value.partition(":")[2])
    ):
        return [value]
    if re.fullmatch(r"\s*\d{1,3}(,\d{3})+\s*", value) and (name in ("max_output_tokens", "window") or ",0" in value):
        raise UsageError(
            f"{name} is {value.strip()}, which may be one number or several. "
            f"Write {value.strip().replace(',', '')}, or for a sweep '{value.strip().replace(',', ', ')}'."
        )
    return _listed(name, [part.strip() for part in value.split(",") if part.strip()])


def _listed(name: str, value: Any) -> list[Any]:
    if not (values := list(value) if isinstance(value, list | tuple | range) else [value]):
        raise UsageError(f"{name} has no value. Give one, or leave it out.")
    return values


def _converted(name: str, value: Any, kind: type) -> Any:
    if kind is str and isinstance(value, str | Path | int | float) and not isinstance(value, bool):
        return str(value)
    try:
        if isinstance(value, str) and kind is not bool:
            return kind(value)
        return msgspec.convert(value.strip().lower() if isinstance(value, str) else value, kind, strict=False)
    except (msgspec.ValidationError, ValueError):
        one = ", and takes no list" * isinstance(value, list)
        raise UsageError(f"{name} cannot be {value!r}. It is {KINDS[kind]}{one}.") from None


def _options(value: Any, folder: Path | None) -> dict[str, list[Any]]:
    options: dict[str, list[Any]] = {}
    for spelling, each in value.items() if isinstance(value, Mapping) else option_words(_listed("set", value)).items():
        name = snake_case(spelling)
        options[name] = [_beside(folder, one) if name == "source" else one for one in _listed(name, each)]
    return options


def option_words(words: list[Any]) -> dict[str, str]:
    """From the `NAME=VALUE` words of `--set`."""
    options: dict[str, str] = {}
    for setting in (part for word in words for part in re.split(r",\s*(?=[\w-]+\s*=)", str(word))):
        name, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set {setting} has no value. Write NAME=VALUE, as in --set variables=16.")
        if options.setdefault(name, value) != value:
            raise UsageError(f"--set gives {name} twice. For a sweep, write {name}={options[name]},{value}.")
    return options


def _models(value: Any, folder: Path | None, mistakes: list[str]) -> Iterator[Settings]:
    """Each model, with the settings that are its alone."""
    if isinstance(value, Mapping):
        own = read_settings(value, folder, mistakes)
        if shared := own.keys() & OF_COMMAND.keys():
            mistakes.append(f"{min(shared)} is for the whole experiment. Put it above the first [[models]] or [set].")
        if "model" not in own:
            mistakes.append('An entry of models names no model. Add a line such as model = "gpt".')
        yield from (own | entry for entry in own.get("model", []))
        return
    for name in split("model", value, folder):
        provider, _, path = name.partition(":") if isinstance(name, str) else ("", "", "")
        if provider.strip().lower() in ("checkpoint", "hf", "vllm") and _exists(folder, path := path.strip()):
            yield from ({"model": f"{provider}:{each}"} for each in _checkpoints(_beside(folder, path)))
        else:
            if folder and provider.strip().lower() == "python" and str(folder.resolve()) not in sys.path:
                sys.path.insert(0, str(folder.resolve()))
            yield {"model": name}


def _checkpoints(path: str) -> list[str]:
    """A folder that is no model itself stands for the models within it."""
    top = Path(path).expanduser()
    if any((top / name).exists() for name in (weights.MODEL, weights.ADAPTER)):
        return [path]
    return sorted(
        {str(file.parent) for name in (weights.MODEL, weights.ADAPTER) for file in top.rglob(name)}, key=natural
    ) or [path]


def _beside(folder: Path | None, path: Any) -> Any:
    return str(folder / Path(path).expanduser()) if folder and isinstance(path, str) else path


def _exists(folder: Path | None, path: str) -> bool:
    return bool(path) and os.path.exists(os.path.expanduser(_beside(folder, path)))  # noqa: PTH110, PTH111
