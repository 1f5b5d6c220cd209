"""A grid of models and problems, from flags or a file."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from harness.api.files import File
from harness.api.settings import MODEL, OF_COMMAND, OF_MODEL, OF_PROBLEMS, PROBLEMS, Settings, read_settings, split
from harness.backends import make_backend
from harness.backends.base import Model
from harness.core import UsageError, combinations
from harness.disk import read_toml
from harness.runner.evaluation import check_size
from harness.tasks.problems import Problems


class Experiment:
    """The file's keys and the keywords are the flags of `run` and `horizon`. A list is a sweep. Keywords win."""

    def __init__(self, file: File | None = None, /, **flags: Any) -> None:
        mistakes: list[str] = []
        path = Path(file).expanduser() if file else None
        written = read_settings(read_toml(path), path.parent, mistakes) if path else {}
        typed = read_settings(flags, None, mistakes)
        shared = _over(written, typed)
        entries = written.get("model", [])
        if "model" in typed:  # One that the file has too keeps its settings there.
            same = [
                [each for each in entries if each["model"] == entry["model"]] or [entry] for entry in typed["model"]
            ]
            entries = [each for some in same for each in some]
        typed.pop("model", None)
        models = [_over(written, entry, typed) for entry in entries]
        if not models:
            mistakes.append("No model is named. Add --model, as in: harness run --model mock --task statebench")
        if any("task" not in settings for settings in models or [shared]):
            mistakes.append("No task is named. Add --task, as in --task statebench, or see `harness list`.")
        check_size(sum(map(_size, models)))
        self.settings: Settings = {name: shared[name] for name in (*OF_COMMAND, "samples") if name in shared}
        self.grid: list[tuple[Model, Problems]] = []
        made: dict[str, list[Problems]] = {}
        for settings in models:
            key = repr([settings.get(name) for name in (*PROBLEMS, *OF_PROBLEMS, "set")])
            if key not in made:
                made[key] = list(_problems(settings, mistakes)) if "task" in settings else []
            self.grid += product(_models(settings), made[key])
            check_size(len(self.grid))
        # With no other mistake, the models are checked when they are run.
        for model in (model for settings in models for model in _models(settings)) if mistakes else ():
            try:
                make_backend(model)
            except UsageError as error:
                mistakes.append(str(error))
        UsageError.raise_all(mistakes)


def swept_problems(**flags: Any) -> list[Problems]:
    """The problems of a grid alone, which to a model in training are a mixture."""
    mistakes: list[str] = []
    problems = list(_problems(_over(read_settings(flags, None, mistakes)), mistakes))
    UsageError.raise_all(mistakes)
    return problems


def _over(*layers: Settings) -> Settings:
    """Later ones win, option by option."""
    tables = {name: {k: v for layer in layers for k, v in layer.get(name, {}).items()} for name in ("set", "param")}
    return {name: value for layer in layers for name, value in layer.items()} | tables


def _size(settings: Settings) -> int:
    lists = [settings.get(name, [0]) for name in MODEL | PROBLEMS]
    return math.prod(map(len, [*lists, *settings["set"].values(), *settings["param"].values()]))


def _models(settings: Settings) -> Iterator[Model]:
    fixed = {name: settings[name] for name in OF_MODEL if name in settings}
    for swept in combinations({name: settings[name] for name in MODEL if name in settings}):
        for params in combinations(settings["param"]):
            yield Model(settings["model"], **fixed, **swept, param=params or None)


def _problems(settings: Settings, mistakes: list[str]) -> Iterator[Problems]:
    fixed = {name: settings[name] for name in OF_PROBLEMS if name in settings}
    swept = {name: settings[name] for name in PROBLEMS if name in settings}
    options = {name: _values(fixed["task"], name, values, mistakes) for name, values in settings["set"].items()}
    check_size(math.prod(map(len, [*swept.values(), *options.values()])))
    for flags, chosen in product(combinations(swept), combinations(options)):
        try:
            yield Problems(**fixed, **flags, options=chosen)
        except UsageError:
            mistakes += _every_mistake(fixed | flags, chosen)


def _values(task: str, name: str, values: list[Any], mistakes: list[str]) -> list[Any]:
    """Commas make a sweep, unless the option takes the text whole."""
    if len(values) == 1 and isinstance(values[0], str) and "," in values[0]:
        with suppress(UsageError):
            Problems(task, options={name: values[0]})
            return values
    try:
        return [part for value in values for part in split(name, value)]
    except UsageError as error:
        mistakes.append(str(error))
        return []


def _every_mistake(flags: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    """A first mistake hides the others, so the setting that causes it is left out, and the rest are tried again."""

    def mistake(flags: dict[str, Any], options: dict[str, Any]) -> str:
        try:
            Problems(**flags, options=options)
        except UsageError as error:
            return str(error)
        return ""

    while first := mistake(flags, options):
        yield first
        fewer = [(flags, _without(options, name)) for name in options]
        fewer += [(_without(flags, name), options) for name in reversed(flags) if name != "task"]
        if not (rest := next((each for each in fewer if mistake(*each) != first), None)):
            return
        flags, options = rest


def _without(settings: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != name}
