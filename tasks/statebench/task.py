"""StateBench: one trace of assignments, posed at four Krohn–Rhodes levels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from random import Random
from typing import Annotated, ClassVar, Literal, NamedTuple

from msgspec import Meta

from harness.core import Gold, Sample, Slot, Step, Style, Tags, Task, UsageError, digest
from harness.tasks.draws import Draws
from harness.tasks.question import EXAMPLE_LENGTH, Shots
from harness.tasks.statebench import trace
from harness.tasks.statebench.options import strict_options
from harness.tasks.statebench.published_options import published_options
from harness.tasks.statebench.solver import final_state, shortcut_credits
from harness.tasks.statebench.tags import difficulty
from harness.tasks.statebench.wording import FORMATS, Wording, wording

MOST_LINES = 11_000_000  # the longest trace with 90% filler
UPDATES_PER_VARIABLE = 32  # from which the audit finds no shortcut


class Posed(NamedTuple):
    program: str
    problem: str  # the program, then the options or the words that lead up to the answer
    answer: str
    gold: Gold
    tags: Tags


@dataclass(frozen=True)
class StateBench(Task):
    protocol: Annotated[
        Literal["strict", "published"], Meta(description="strict, or published: the paper's, which has shortcuts")
    ] = "strict"
    variables: Annotated[int, Meta(ge=2, le=256, description="how many variables are asked for, 2 to 256")] = 8
    values: Annotated[int, Meta(ge=4, le=1000, description="values run from 0 to one less than this, 4 to 1000")] = 100
    late: Annotated[int, Meta(ge=0, description="how many of the variables are introduced mid-trace")] = 0
    filler: Annotated[
        Literal["easy", "medium", "hard"] | None,
        Meta(description="idle lines: easy (dots), medium (unrelated notes) or hard (statements not executed)"),
    ] = None
    filler_share: Annotated[
        Annotated[float, Meta(ge=0, le=0.99)] | None,
        Meta(description="the share of all lines that is filler, 0 to 0.99; 0.5 if only the kind is given"),
    ] = None
    shots: Shots = 0
    ending: Annotated[
        Literal["own"] | None,
        Meta(description="own: soluble does not end on its twins' values, so only counting solves it"),
    ] = None

    formats = FORMATS
    audit_lengths, audit_mode = (256,), "choice"
    level: ClassVar[trace.Level]

    def __post_init__(self) -> None:
        if self.values < self.variables + 2:
            raise UsageError(
                f"{self.variables} variables need at least {self.variables + 2} values, for resets to use. "
                f"Add --set values={self.variables + 2} or more."
            )
        if self.late > self.variables - 2:
            raise UsageError(f"A swap needs two variables from the start. Use --set late={self.variables - 2} or less.")
        if self.late and self.protocol == "published":
            raise UsageError("The published protocol has no late variables. Leave out protocol or late.")
        if self.ending and self.protocol == "published":
            raise UsageError("Published increments always follow the twins' values. Leave out protocol or ending.")
        # Either filler option is enough, and two ways to say the same thing are the same run.
        share = (0.5 if self.filler else 0) if self.filler_share is None else self.filler_share
        object.__setattr__(self, "filler", (self.filler or "easy") if share else None)
        object.__setattr__(self, "filler_share", share or None)

    @cached_property
    def shape(self) -> trace.Shape:
        return trace.Shape(self.protocol == "published", self.variables, self.values, self.late)

    @property
    def output_limit(self) -> int | None:
        return 16_384 if self.shape.published else None

    @property
    def caveat(self) -> str:
        if self.variables > 8 or self.late:
            enough = UPDATES_PER_VARIABLE * self.variables * (2 if self.late else 1)
            return (
                f"Below length {enough:,} some variables change so seldom that options can be picked without tracking."
            )
        return ""

    def curriculum(self, longest: int | None) -> tuple[int, int]:
        return 6 + self.late, longest or 256

    def check_length(self, length: int) -> None:
        if length < self.late:
            raise UsageError(f"Each late variable takes one update. Use --length {self.late} or more.")
        if length > (longest := int(MOST_LINES * (1 - (self.filler_share or 0)))):
            raise UsageError(f"With this much filler a prompt gets too large. Use --length {longest} or less.")

    def probe(self) -> Slot:
        return self.slot("probe", 0, 8 + self.late, 0)

    def sample(self, slot: Slot, style: Style) -> Sample:
        words, key = self._wording(style), self._key(slot)
        examples = tuple(self._examples(key, slot.length, style, words)) if self.shots else ()
        posed = self._pose(key, slot.length, style, words)
        prompt = words.question.prompt(examples, posed.problem, posed.gold.state, style)
        return Sample(slot.id, slot.length, prompt, posed.program, posed.answer, posed.gold, posed.tags)

    def fingerprint(self, style: Style) -> str:
        # The probe notices a change to the generator, which the templates' text would not.
        probe = self.sample(Slot("", "probe", 0, 256 + self.late, 0), style)
        return digest(self.changed_options, self._wording(style).hash, probe.prompt, probe.gold.choices)

    def solve(self, prompt: str, slip: float, random: Random, style: Style) -> dict[str, str]:
        return dict(islice(final_state(prompt, self._wording(style), slip, random).items(), self._asked))

    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        return shortcut_credits(sample, self._wording(style))

    def steps(self, slot: Slot, sample: Sample, style: Style) -> list[Step]:
        """The value that each statement writes."""
        words, key = self._wording(style), self._key(slot)
        statements = type(self).level(self._source(slot.length, key), key)
        ends = words.statement_ends(statements, sample.prompt, sample.prompt.rindex(sample.program), bool(self.filler))
        return list(map(Step, ends, map(words.values.__getitem__, trace.replay(statements, self.values))))

    @property
    def _asked(self) -> int:
        return self.variables + self.shape.published

    def _wording(self, style: Style) -> Wording:
        return wording(style.format, self.variables, self.values, bool(self.filler))

    def _key(self, slot: Slot) -> str:
        """Seeds a problem. The level, format, mode and filler are no part of it, so they all show the same trace."""
        shape = f"{self.protocol}/{self.variables}/{self.values}/{self.late}"
        return f"{shape}/{slot.split}/{slot.seed}/{slot.length}/{slot.number}"

    def _source(self, length: int, key: str) -> trace.Trace:
        return trace.source_trace(self.shape, length, key)

    def _examples(self, key: str, length: int, style: Style, words: Wording) -> Iterator[tuple[str, str]]:
        for shot in range(self.shots):
            example = self._pose(f"{key}/example {shot}", min(length, EXAMPLE_LENGTH + self.late), style, words)
            yield example.problem, example.answer

    def _pose(self, key: str, length: int, style: Style, words: Wording) -> Posed:
        source = self._source(length, key)
        statements = type(self).level(source, key)
        final = tuple((source.first if self.name == "r_trivial" else source.final)[: self._asked])
        program = words.program(statements, self.filler, self.filler_share or 0, key)
        # By chance, a guess that knows which values are left puts them in the right places.
        gold = Gold(words.named(final), 1 / math.factorial(self.variables), words=words.words, nouns=words.nouns)

        if style.mode != "generate":
            draws = Draws(key, "options")
            if self.shape.published:
                options = published_options(self.name, statements, final, self.values, draws)
            else:
                options = strict_options(final, draws)
            gold.choices, gold.right_choice = list(map(words.state, options)), options.index(final)
            gold.chance = 1 / len(options)

        problem, answer = words.question.pose(
            program, "" if style.chat else words.state(final), words.state_opening, gold, style
        )
        return Posed(program, problem, answer, gold, difficulty(statements, source))


class RTrivial(StateBench):
    """Every write repeats the variable's first value."""

    name = "r_trivial"
    level = trace.r_trivial


class Aperiodic(StateBench):
    """Every write is a constant, so the last one wins."""

    name = "aperiodic"
    level = trace.aperiodic


class Soluble(StateBench):
    """Each variable is a counter on a cycle."""

    name = "soluble"
    level = trace.soluble

    def _source(self, length: int, key: str) -> trace.Trace:
        source = super()._source(length, key)
        return trace.with_own_ending(source, key) if self.ending else source


class GeneralFinite(StateBench):
    """Variables swap their values."""

    name = "general_finite"
    level = trace.general_finite

    @property
    def caveat(self) -> str:
        if self.variables < 5:
            return f"Swaps of {self.variables} variables form a soluble group. General finite needs 5 or more."
        return super().caveat
