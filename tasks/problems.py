"""Which problems to pose: checks what a user typed, and turns it into tasks and slots."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

import msgspec

from harness.core import Ask, History, Mode, Run, Slot, Style, Task, UsageError, choose, digest, snake_case
from harness.tasks import find_tasks

LONGEST = 1_000_000
MOST_TURNS = 100_000
SAMPLES = 20
CONVERSATION = ("chunk", "ask", "history")  # A run keeps them among its options.

Purpose = Literal["run", "example"]


@dataclass(frozen=True)
class Problems:
    """The task flags of the command line. Text is read as it is there: `"soluble,aperiodic"`, `"8..4096"`."""

    task: str | Sequence[str]
    _: KW_ONLY
    length: str | int | Sequence[int] | None = None
    samples: int = SAMPLES
    seed: int = 0
    format: str | None = None
    mode: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    chunk: int | None = None
    ask: str | None = None
    history: str | None = None
    draws: int = 1
    split: str = "test"
    purpose: Purpose = "run"  # An example has only the task's shortest length, unless lengths are given.

    def __post_init__(self) -> None:
        if (own := _task_options(self.options)) != self.options:
            for name in CONVERSATION:
                object.__setattr__(
                    self, name, self.options[name] if getattr(self, name) is None else getattr(self, name)
                )
            object.__setattr__(self, "options", own)
        if self.samples < 1:
            raise UsageError(f"--samples is {self.samples}. Ask for 1 or more.")
        if self.draws < 1:
            raise UsageError(f"--draws is {self.draws}. Ask for 1 or more.")
        for task in self.tasks:
            chunk = self.style(task, chat=True).chunk
            for length in self.lengths_of(task):
                task.check_length(length)
                if chunk and length > chunk * MOST_TURNS:
                    raise UsageError(
                        f"A conversation has up to {MOST_TURNS:,} turns. Raise --chunk, or lower --length."
                    )

    @staticmethod
    def of(given: "Problems | str") -> "Problems":
        return given if isinstance(given, Problems) else Problems(given)

    @cached_property
    def tasks(self) -> list[Task]:
        if not (names := task_names(self.task)):
            raise UsageError("No task is named. Try --task statebench, or see `harness list`.")
        kinds = dict.fromkeys(kind for name in names for kind in find_tasks(name, typed=True))
        return [part for kind in kinds for part in _configured(kind, self.options).parts()]

    def by_task(self) -> list["Problems"]:
        return [dataclasses.replace(self, task=name) for name in task_names(self.task)]

    @cached_property
    def lengths(self) -> list[int] | None:
        if self.length is None:
            return None
        text = str(self.length) if isinstance(self.length, str | int) else ",".join(map(str, self.length))
        if not (parts := _items(re.sub(r"\s*\.\.+\s*", "..", text))):
            raise UsageError("No length is given. Try --length 8,64,512.")
        return sorted({length for part in parts for length in _lengths(part)})

    def lengths_of(self, task: Task) -> Sequence[int]:
        if self.lengths or self.purpose == "example":
            return self.lengths or task.lengths[:1]
        # A conversation that is scored at every turn measures the shorter lengths too.
        return task.lengths[-1:] if self._conversation[1] == "every" else task.lengths

    def style(self, task: Task, chat: bool) -> Style:
        """How to show a task to a model that can, or cannot, chat."""
        mode: Any = choose("mode", self.mode or ("generate" if chat else "loglik"), get_args(Mode))
        format = str(self.format or task.formats[0]).strip()
        if format.lower() in task.formats:
            format = format.lower()
        elif not Path(format).suffix and not Path(format).is_file():
            raise UsageError.unknown("format", format, task.formats)
        elif not Path(format).is_file():
            raise UsageError(f"There is no template file {format}. Check the path, or name a built-in format.")
        style = Style(format, mode, chat and mode != "loglik", *self._conversation)
        if style.chunk:
            _check_conversation(task, style, chat)
        return style

    @cached_property
    def _conversation(self) -> tuple[int | None, Ask, History]:
        ask: Any = choose("--ask", self.ask or "end", get_args(Ask))
        history: Any = choose("--history", self.history or "full", get_args(History))
        if self.chunk is None and (ask, history) != ("end", "full"):
            flag = "--ask every" if ask == "every" else "--history last"
            raise UsageError(f"{flag} is for a conversation. Add --chunk N, the number of updates to a message.")
        if self.chunk is not None and not re.fullmatch(r"[1-9]\d{0,15}", str(self.chunk)):
            raise UsageError(f"--chunk is {self.chunk}. Give the number of updates to a message: 1 or more.")
        return self.chunk and int(self.chunk), ask, history

    def run(self, task: Task, chat: bool) -> Run:
        """The problems' share of a run's identity, with the model's left blank."""
        style = self.style(task, chat)
        prompts = digest(task.fingerprint(style), self.split)
        # The fingerprint has a template's text, so the file may move.
        options = task.options | {name: getattr(style, name) for name in CONVERSATION if style.chunk}
        posed = task.name, options, Path(style.format).name, style.mode, style.chat
        return Run("", {}, *posed, self.seed, None, prompts, task.version)

    @property
    def count(self) -> int:
        """How many problems there are, or 0 where only a data set's rows can tell."""
        return sum(len(self.lengths_of(task)) * self.samples for task in self.tasks if task.lengths)

    def slots(self) -> Iterator[tuple[Task, Slot]]:
        """Tasks take turns, so that a run cut short has covered them evenly."""
        columns = [task.slots(self.split, self.seed, self.lengths_of(task), self.samples) for task in self.tasks]
        for row in zip_longest(*columns):
            yield from ((task, slot) for task, slot in zip(self.tasks, row, strict=True) if slot)


def task_names(given: str | Sequence[str]) -> list[str]:
    """Each task once, by a name that finds it alone."""
    names = _items(given if isinstance(given, str) else ",".join(given))
    found = ([name] if ":" in name else [kind.name for kind in find_tasks(name)] for name in names)
    return list(dict.fromkeys(name for some in found for name in some))


def is_outdated(run: Run) -> bool:
    """Whether an earlier release made this run's problems, and this one makes others."""
    with suppress(UsageError, TypeError):  # The task is not installed, or has lost an option.
        return run.version < find_tasks(run.task)[0](**_task_options(run.options)).version
    return False


def describe_options(kind: type[Task]) -> dict[str, tuple[Any, str]]:
    """Each option's default and description."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        option.name: (option.default, "".join(meta.description for meta in get_args(hints[option.name])[1:2]))
        for option in dataclasses.fields(kind)
    }


def _task_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """A run's options, less those of its conversation. They come together, so a task may have one such name."""
    together = options.keys() >= set(CONVERSATION)
    return {name: value for name, value in options.items() if not (together and name in CONVERSATION)}


def _check_conversation(task: Task, style: Style, chat: bool) -> None:
    if not task.histories:
        raise UsageError(f"{task.name} has no trace to deliver in parts. Leave out --chunk, or choose another task.")
    if not chat:
        raise UsageError("A conversation needs a model that can chat. Leave out --chunk, or use a chat model.")
    if style.mode == "loglik":
        raise UsageError("loglik mode continues one text, and has no turns. Leave out --chunk, or use --mode choice.")
    if style.mode == "choice" and style.ask == "every":
        raise UsageError("Only the final state has options. Leave out --ask every, or use --mode generate.")
    if style.history not in task.histories:
        raise UsageError(f"An answer to {task.name} does not hold its whole state. Leave out --history last.")


def _configured(kind: type[Task], given: Mapping[str, Any]) -> Task:
    known = [option.name for option in dataclasses.fields(kind)]
    options = {}
    for spelling, value in given.items():
        if (name := snake_case(spelling)) not in known:
            raise UsageError.unknown(f"{kind.name} option", spelling, known)
        expected = get_type_hints(kind, include_extras=True)[name]
        # A path keeps its case. A keyword or a number is also tried in lower case.
        text = value.strip() if isinstance(value, str) else None
        for reading in [value] if text is None else [text, text.lower().replace("none", "null")]:
            try:
                options[name] = msgspec.convert(reading, expected, strict=False)
                break
            except msgspec.ValidationError as error:
                fault = describe_options(kind)[name][1] or str(error)
        else:
            raise UsageError(f"{name} cannot be {value!r}. It is: {fault}.")
    return kind(**options)


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)


def _lengths(part: str) -> list[int]:
    if re.fullmatch(r"0\d\d(\.\..*)?", part):
        raise UsageError(f"--length has {part!r} after a comma. Commas separate lengths: write 64000, not 64,000.")
    if not (match := re.fullmatch(r"(\d[\d_]{0,15})(?:\.\.(\d[\d_]{0,15}))?", part)):
        raise UsageError(
            f"Cannot read the length {part!r}. Give whole numbers, as in 8,64,512, or a range, as in 8..4096."
        )
    low, high = (int(end.replace("_", "")) for end in (match[1], match[2] or match[1]))
    if not 1 <= low <= high <= LONGEST:
        raise UsageError(f"Cannot use the length {part}. Lengths run from 1 to {LONGEST}, and a range runs upwards.")
    return [low << doublings for doublings in range(high.bit_length()) if low << doublings <= high]
