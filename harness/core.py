"""The types that a sample passes through: task → template → backend → store → scorer → report."""

import dataclasses
import difflib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from random import Random
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

import msgspec
from msgspec import Struct

from harness.gold import Gold as Gold
from harness.gold import Reveals as Reveals
from harness.gold import State as State

Mode = Literal["generate", "choice", "loglik"]
Ask = Literal["end", "every"]
History = Literal["full", "last"]
Status = Literal["ok", "unparsed", "truncated", "refused", "overflow", "rejected", "error"]
Tags = dict[str, str | int | float]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

TRAINING = "train"  # the split
LONG = 128  # From this length, a solver that runs only the last half of a trace counts as tracking nothing.


class UsageError(Exception):
    """A mistake that the user can mend. The message names the cause and the next step."""

    @classmethod
    def unknown(cls, kind: str, given: str, known: Collection[str]) -> "UsageError":
        hint = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(given.lower(), known, n=1))
        return cls(f"Unknown {kind} {given!r}.{hint} Choose from: {', '.join(known)}.")

    @classmethod
    def raise_all(cls, mistakes: Iterable[str]) -> None:
        """As one error, if there are any."""
        if len(each := list(dict.fromkeys(mistakes))) > 1:
            raise cls("\n- ".join([f"There are {len(each)} mistakes:", *each]))
        if each:
            raise cls(each[0])


def snake_case(name: str) -> str:
    """A field's name, however it was typed."""
    return name.strip().lower().replace("-", "_")


def kebab_case(name: str) -> str:
    """A flag's or a keyword's name, however it was typed."""
    return snake_case(name).replace("_", "-")


def choose(kind: str, given: str, known: Collection[str]) -> str:
    """A keyword, in any letter case."""
    if (choice := kebab_case(given)) not in known:
        raise UsageError.unknown(kind, given, known)
    return choice


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def combinations(lists: Mapping[str, Iterable[Item]]) -> Iterator[dict[str, Item]]:
    """Each way to take one value for every name."""
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def digest(*parts: object, size: int = 16) -> str:
    """A hash of plain data that is the same on every machine."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:size]


@lru_cache(maxsize=8)
def _id_suffix(options_hash: str, split: str, seed: int) -> str:
    """Keeps a reply from ever being matched with a problem of another seed or other options."""
    return digest(options_hash, split, seed, size=6)


class Slot(NamedTuple):
    """Names one problem of a task without making it."""

    id: str
    split: str
    seed: int
    length: int
    number: int


class Style(NamedTuple):
    """How a problem is shown. A model that cannot `chat` gets text to continue, with no instructions."""

    format: str
    mode: Mode
    chat: bool
    chunk: int | None = None  # updates to a message, in a conversation
    ask: Ask = "end"  # after which messages the answer is scored
    history: History = "full"  # With `last`, the model sees only the rules, its last answer and the new message.
    steps: bool = False  # whether a sample lists its steps, which takes time


class Step(NamedTuple):
    """A result on the way to the answer. The prompt's first `offset` characters decide it."""

    offset: int
    value: str


class Sample(Struct):
    """One turn of a problem: the new message, and the answer after it."""

    id: str
    length: int
    prompt: str
    program: str
    answer: str
    gold: Gold
    tags: Tags
    options: Sequence[State] = ()  # the state that each choice spells
    steps: Sequence[Step] = ()
    updates: int = 0  # delivered so far: by default, all
    scored: bool = True
    rules: str = ""  # the instructions, with no state and no updates

    def __post_init__(self) -> None:
        self.updates = self.updates or self.length

    @property
    def continuations(self) -> list[str]:
        """The choices as they would follow the prompt."""
        return [f" {choice}" for choice in self.gold.choices]

    def record(self, reply: "Reply", draw: int = 0, turn: "Turn | None" = None) -> "Record":
        prompt_hash = hashlib.sha256(self.prompt.encode()).hexdigest()[:16]
        return Record(self.id, self.length, prompt_hash, self.gold, self.tags, reply, draw=draw, turn=turn)


class Reply(Struct, omit_defaults=True):
    """What came back, unscored. A finished reply is `ok` here; the scorer may then find it `unparsed`."""

    status: Status
    text: str = ""
    reasoning: str = ""
    logprobs: list[tuple[float, int]] = []  # for each choice, its total log-probability and its number of tokens
    forecasts: list[list[float]] = []  # for each of the gold's reveals, the model's probability of each value
    input_tokens: int | None = None
    output_tokens: int | None = None
    at_limit: bool = False  # It used every output token, whatever the server says of how it ended.
    model: str = ""  # as the provider names it
    detail: str = ""  # why the status is not `ok`
    window: int | None = None  # what the prompt or the reply did not fit
    limit: int | None = None  # the output limit that cut it short, where a server refused the run's own
    estimated: bool = False  # whether the token counts are ours, since the server's were missing or impossible
    cost: float | None = None  # in dollars, where the server reports it
    cache_read_tokens: int = 0  # of the input tokens
    cache_write_tokens: int = 0
    native: list[dict[str, Any]] = []  # in a conversation, the provider's own items, to hand back with its reasoning

    def __post_init__(self) -> None:
        # Half a surrogate pair has no UTF-8 form, and would stop the reply from being stored.
        self.text, self.reasoning, self.detail = (
            text.encode(errors="replace").decode() for text in (self.text, self.reasoning, self.detail)
        )


class Turn(Struct, omit_defaults=True):
    """Where a reply stands in a conversation."""

    number: int
    updates: int  # delivered so far
    follows: str = ""  # a hash of the replies before it, so that two people's conversations are never spliced
    scored: bool = True


def episode(id: str, draw: int) -> str:
    """Names one go at a problem: a reply, or a whole conversation."""
    return f"{id}#{draw}" if draw else id


class Record(Struct, omit_defaults=True):
    """One line of `records.jsonl`."""

    id: str
    length: int
    prompt_hash: str
    gold: Gold
    tags: Tags
    reply: Reply
    cost_usd: float | None = None
    charged_usd: float = 0.0  # what counts against a budget: the most that this sample's attempts can have cost
    key: str = ""  # names the payment, so that it counts once however often the line is copied
    draw: int = 0
    turn: Turn | None = None


class Run(Struct, omit_defaults=True):
    """All that decides the replies."""

    model: str
    backend: dict[str, Any]  # server address, revision, hashes and decoding settings
    task: str
    options: dict[str, Any]
    format: str
    mode: Mode
    chat: bool
    seed: int
    max_output_tokens: int | None
    prompts: str  # the task's fingerprint
    version: int = 1  # the task's

    @property
    def hash(self) -> str:
        # The fingerprint covers the options, in a way that lets a later release add one and still resume this run.
        return digest(msgspec.structs.replace(self, options={}), size=12)


@dataclass(frozen=True)
class Task(ABC):
    """A family of problems. Its fields are its options, which users give with `--set NAME=VALUE`."""

    name: ClassVar[str]
    formats: ClassVar[Sequence[str]]  # the first is the default
    lengths: ClassVar[Sequence[int]] = (8, 32, 128, 512, 2048)
    histories: ClassVar[Sequence[History]] = ()  # that its conversations can have. With no trace, it has none.

    @abstractmethod
    def sample(self, slot: Slot, style: Style) -> Sample:
        """The whole problem as one prompt, made from the options and the arguments alone."""

    def turns(self, slot: Slot, style: Style) -> Iterator[Sample]:
        """The problem as a conversation, made as it is read. With no chunk, it has one turn."""
        yield self.sample(slot, style)

    @abstractmethod
    def fingerprint(self, style: Style) -> str:
        """A hash that changes whenever the prompts would."""

    def probe(self) -> Slot:
        """A short problem that no run asks."""
        return self.slot("probe", 0, 8, 0)

    def longest_answer(self, style: Style) -> str:
        """Sizes a base model's output limit, so it must not depend on which samples are asked for."""
        return self.sample(self.slot("probe", 0, 256, 0), style).answer

    def parts(self) -> Sequence["Task"]:
        """The tasks that this one stands for. Each gets a run of its own."""
        return [self]

    def check_length(self, length: int) -> None:  # noqa: B027
        """Raise `UsageError` if these options rule the length out."""

    def check_readable(self, style: Style) -> None:
        """Raise `UsageError` if the mocks and the audit cannot read problems in this style."""
        if not isinstance(self, Solver):
            raise UsageError(f"The mocks and the audit need a `solve` method, which {self.name} lacks. Use a model.")
        if style.history == "last" and not isinstance(self, Resumer):
            raise UsageError(f"With --history last the mocks need a `resume` method, which {self.name} lacks.")

    @classmethod
    def overall(cls, accuracy: Mapping[int, float]) -> dict[str, float]:
        """The figures that the task's paper works out from the accuracy at several lengths."""
        return {}

    @property
    def version(self) -> int:
        """Rises when the same options come to give other problems, so that ids and reports keep the two apart."""
        return 1

    @property
    def search_range(self) -> tuple[int, int]:
        """Where to look for the length at which a model breaks."""
        return 8, 64_000

    @property
    def caveat(self) -> str:
        """What a reader must know to understand scores with these options."""
        return ""

    @property
    def output_limit(self) -> int | None:
        """The output limit that the task's protocol sets, if it does."""
        return None

    @property
    def options(self) -> dict[str, Any]:
        """As reports show them."""
        return dataclasses.asdict(self)

    @property
    def changed_options(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)
        return {field.name: value for field in fields if (value := getattr(self, field.name)) != field.default}

    def slot(self, split: str, seed: int, length: int, number: int) -> Slot:
        suffix = _id_suffix(self._options_hash, split, seed)
        return Slot(f"{self.name}-{length}-{number}-{suffix}", split, seed, length, number)

    def slots(self, split: str, seed: int, lengths: Sequence[int], samples: int) -> Iterator[Slot]:
        """The problems to ask. Lengths take turns, so that a run cut short has covered them evenly."""
        return (self.slot(split, seed, length, number) for number in range(samples) for length in lengths)

    @cached_property
    def _options_hash(self) -> str:
        return digest(self.changed_options, *[self.version] * (self.version > 1))


@runtime_checkable
class Solver(Protocol):
    def solve(self, prompt: str, error_rate: float, random: Random, style: Style, /) -> State:
        """The final state, from the text alone, or nothing. Each update goes wrong with probability `error_rate`."""


@runtime_checkable
class Resumer(Protocol):
    def resume(self, state: State, message: str, error_rate: float, random: Random, style: Style, /) -> State:
        """As `solve`, for a later message of a conversation, which starts from this state."""


@runtime_checkable
class Guesser(Protocol):
    def guess(self, like: State, prompt: str, random: Random) -> State:
        """A state that is right by luck alone. Without this, the random mock shuffles the right values."""


@runtime_checkable
class Forecaster(Protocol):
    def forecast(self, prompt: str, error_rate: float, random: Random) -> Reveals | None:
        """What each reveal should be expected to show, from the text alone."""


@runtime_checkable
class Auditable(Protocol):
    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        """For each solver that tracks nothing, its chance of getting this sample right."""


@runtime_checkable
class Trainable(Protocol):
    def curriculum(self, longest: int | None) -> tuple[int, int]:
        """The lengths at which training starts and ends. A user may choose the end."""
