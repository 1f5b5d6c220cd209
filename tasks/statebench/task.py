"""StateBench: one trace of assignments, posed at four Krohn–Rhodes levels."""

import math
from abc import abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from random import Random
from typing import Annotated, Literal

from msgspec import Meta

from harness.core import Gold, Sample, Slot, State, Step, Style, UsageError
from harness.tasks.base import EXAMPLE_LENGTH, PUBLISHED_CAVEAT, BaseTask, Shots
from harness.tasks.draws import Draws
from harness.tasks.render import Problem, Segment
from harness.tasks.statebench import options, twins
from harness.tasks.statebench.options import Values
from harness.tasks.statebench.published_options import published_options
from harness.tasks.statebench.schedule import INSOLUBLE, Shape
from harness.tasks.statebench.solver import final_state, shortcut_credits
from harness.tasks.statebench.tags import difficulty
from harness.tasks.statebench.trace import SET, Trace, replay, source_trace
from harness.tasks.statebench.twins import Twin
from harness.tasks.statebench.wording import FORMATS, Wording, wording
from harness.tasks.swaps import luck_of_any_order, mixes

MOST_LINES = 11_000_000  # the longest trace with 90% filler
MOST_WEIGHED = 64  # swaps, for a turn's chance. More would only lower it, and would make a conversation quadratic.


@dataclass(frozen=True)
class StateBench(BaseTask):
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
        Literal["own", "shared"] | None,
        Meta(
            description="soluble's final values: own (the default), or shared with its twins, which needs no counting"
        ),
    ] = None

    formats = FORMATS
    histories = ("full", "last")

    @abstractmethod
    def twin(self, trace: Trace) -> Twin: ...

    @abstractmethod
    def look_alikes(self, trace: Trace, twin: Twin, draws: Draws) -> list[Values]:
        """The answer, and the wrong options."""

    def floor(self, trace: Trace, twin: Twin, stop: int, moved: int) -> float:
        """How often the best known solver that tracks nothing writes out the state after `stop` statements.

        By then, `moved` variables have been written since their last constant.
        """
        return 0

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
        if self.ending == "own" and self.protocol == "published":
            raise UsageError("Published increments always follow the twins' values. Leave out protocol or ending.")
        # Two ways to ask for the same problems are the same run. Either filler option is enough.
        if self.ending == "own" or self.name != "soluble" or self.protocol == "published":
            object.__setattr__(self, "ending", None)
        share = (0.5 if self.filler else 0) if self.filler_share is None else self.filler_share
        object.__setattr__(self, "filler", (self.filler or "easy") if share else None)
        object.__setattr__(self, "filler_share", share or None)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.protocol == "published", self.variables, self.values, self.late)

    @property
    def output_limit(self) -> int | None:
        return 16_384 if self.shape.published else None

    @property
    def version(self) -> int:
        return 1 if self.shape.published else 2

    @property
    def caveat(self) -> str:
        return PUBLISHED_CAVEAT if self.shape.published else ""

    def curriculum(self, longest: int | None) -> tuple[int, int]:
        return 6 + self.late, longest or 256

    def check_length(self, length: int) -> None:
        if length < self.late:
            raise UsageError(f"Each late variable takes one update. Use --length {self.late} or more.")
        if length > (longest := int(MOST_LINES * (1 - (self.filler_share or 0)))):
            raise UsageError(f"With this much filler a prompt gets too large. Use --length {longest} or less.")

    def probe(self) -> Slot:
        return self.slot("probe", 0, 8 + self.late, 0)

    def solve(self, prompt: str, error_rate: float, random: Random, style: Style) -> State:
        return self.resume({}, prompt, error_rate, random, style)

    def resume(self, state: State, message: str, error_rate: float, random: Random, style: Style) -> State:
        words = self.wording_for(style)
        state = final_state(message, words, error_rate, random, state)
        return {name: state[name] for name in words.names[: self._asked] if name in state}

    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        return shortcut_credits(sample, self.wording_for(style), self.name)

    def _long_probe(self) -> Slot:
        return self.slot("probe", 0, 256 + self.late, 0)

    @property
    def _asked(self) -> int:
        return self.variables + self.shape.published

    def wording_for(self, style: Style) -> Wording:
        return wording(style.format, self.variables, self.values, bool(self.filler))

    def _key(self, slot: Slot) -> str:
        """The level and the filler are no part of it either, so twins show the same trace."""
        shape = f"{self.protocol}/{self.variables}/{self.values}/{self.late}"
        return f"{shape}/{slot.split}/{slot.seed}/{slot.length}/{slot.number}"

    def _examples(self, slot: Slot, problem: Problem, style: Style) -> Iterator[tuple[Slot, str]]:
        for shot in range(self.shots):
            short = slot._replace(length=min(slot.length, EXAMPLE_LENGTH + self.late))
            yield short, f"{self._key(slot)}/example {shot}"

    def _generate(self, slot: Slot, key: str, style: Style, words: Wording) -> Problem:
        trace = source_trace(self.shape, slot.length, key)
        twin = self.twin(trace)
        lines = words.lines(twin.statements, self.filler, self.filler_share or 0, key)
        program = words.program(lines, bool(self.filler))
        chance = 1 / math.factorial(self.variables)  # of a guess which knows the final values, and not their places
        gold = Gold(words.named(twin.final[: self._asked]), chance, words=words.words, nouns=words.nouns)
        problem = Problem(program, gold, (), difficulty(twin, trace))
        if style.chunk:
            problem.segments = partial(self._segments, trace, twin, lines, words)
        if style.steps:  # Each is the value that a statement writes.
            ends = words.statement_ends(twin.statements, program, bool(self.filler))
            problem.steps = map(Step, ends, map(words.values.__getitem__, replay(twin.statements, self.values)))
        if style.mode != "generate":
            states, gold.chance = self._options(trace, twin, Draws(key, "options"))
            problem.options = list(map(words.named, states))
        elif not self.shape.published:
            gold.chance = max(chance, self.floor(trace, twin, len(lines), len(twin.hops) - twin.hops.count(0)))
        return problem

    def _segments(self, trace: Trace, twin: Twin, lines: list[str], words: Wording, chunk: int) -> Iterator[Segment]:
        """Twins are cut at the same places."""
        written, state, moved, start = replay(twin.statements, self.values), {}, set[int](), 0
        for stop in trace.cuts(chunk):
            for (operation, target, _), value in zip(twin.statements[start:stop], written, strict=False):
                state[target] = words.values[value]
                (moved.discard if operation == SET or target == self.variables else moved.add)(target)
            named = {words.names[variable]: state[variable] for variable in range(self._asked) if variable in state}
            chance = max(1 / math.factorial(len(state) - 1), self.floor(trace, twin, stop, len(moved)))
            text = words.program(lines[start:stop], bool(self.filler), opens=not start)
            yield Segment(trace.length - len(lines) + stop, text, Gold(named, chance, words=words.words))
            start = stop

    def _options(self, trace: Trace, twin: Twin, draws: Draws) -> tuple[list[Values], float]:
        if self.shape.published:
            states = published_options(self.name, twin, self.values, draws)
            return states, 1 / len(states)
        answer, *wrong = states = self.look_alikes(trace, twin, draws)
        # A choice needs two options, even where nothing looks like the answer.
        other = (answer[1] if answer[1] != answer[0] else (answer[0] + 1) % self.values, answer[0], *answer[2:])
        return draws.shuffled([answer, *(wrong or [other])]), 1 / len(states)


class RTrivial(StateBench):
    """Every write repeats the variable's first value."""

    name = "r_trivial"
    twin = staticmethod(twins.r_trivial)
    look_alikes = staticmethod(options.misplaced)


class Aperiodic(StateBench):
    """Every write is a constant, so the last one wins."""

    name = "aperiodic"
    twin = staticmethod(twins.aperiodic)
    look_alikes = staticmethod(options.overwritten)

    def floor(self, trace: Trace, twin: Twin, stop: int, moved: int) -> float:
        """It takes any write but the first, which in a longer trace is worse than a guess."""
        if trace.length - len(twin.statements) + stop > 8 * self.variables:
            return 0
        writes = Counter(map(itemgetter(1), twin.statements[:stop]))
        return 1 / math.prod(max(writes[variable] - 1, 1) for variable in range(self.variables))


class Soluble(StateBench):
    """Each variable is a counter on a cycle."""

    name = "soluble"

    @property
    def caveat(self) -> str:
        shortcut = "With the shared ending, following the targets as swaps gives the answer."
        return shortcut if self.ending else super().caveat

    def twin(self, trace: Trace) -> Twin:
        return twins.soluble(trace, self.shape.published or bool(self.ending))

    def look_alikes(self, trace: Trace, twin: Twin, draws: Draws) -> list[Values]:
        return (options.rearranged if self.ending else options.other_sums)(trace, twin, draws)

    def floor(self, trace: Trace, twin: Twin, stop: int, moved: int) -> float:
        """It guesses each value that an increment wrote."""
        if self.shape.published or (self.ending and stop == len(twin.statements)):
            return _any_order(trace, stop, moved)
        return 1 / math.prod([self.values] * moved)


class GeneralFinite(StateBench):
    """Variables swap their values."""

    name = "general_finite"
    twin = staticmethod(twins.general_finite)
    look_alikes = staticmethod(options.rearranged)

    @property
    def caveat(self) -> str:
        few = f"Swaps of {self.variables} variables form a soluble group. General finite needs {INSOLUBLE} or more."
        return " ".join(filter(None, [few * (self.variables < INSOLUBLE), super().caveat]))

    def floor(self, trace: Trace, twin: Twin, stop: int, moved: int) -> float:
        return _any_order(trace, stop, moved)


def _any_order(trace: Trace, stop: int, moved: int) -> float:
    if stop < len(trace.statements):  # Part way through, a reset may have just given a variable away.
        swaps = max(stop - trace.opening - bisect_left(trace.constants, stop), 0) // 3
        early = [] if mixes(swaps, trace.shape.variables) else trace.schedule.pairs[: min(swaps, MOST_WEIGHED)]
        return max(min(2 / math.factorial(moved), 1), luck_of_any_order(early) if early else 0)
    if trace.schedule.look_alikes:
        return luck_of_any_order(trace.schedule.pairs)
    return 2 / math.factorial(trace.shape.variables)
