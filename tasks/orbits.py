"""What the two automaton tasks share: drawing an orbit that has an answer, and its ceiling."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from harness.core import Gold, Step, Tags, UsageError
from harness.tasks.automaton import Automaton, Orbit, random_bits
from harness.tasks.draws import Draws
from harness.tasks.family import Family, Problem

MOST_CELLS = 50_000_000
TRIES, TRIES_TO_CHECK = 100_000, 200


@dataclass(frozen=True)
class Orbits(Family):
    protocol: Annotated[
        Literal["strict", "published"],
        Meta(description="strict: what is shown settles the answer; or published: every problem is kept"),
    ] = "strict"

    lengths = (1, 2, 3, 4)

    if TYPE_CHECKING:  # options in one task, and fixed by a preset in the other

        @property
        def width(self) -> int: ...
        @property
        def radius(self) -> int: ...
        @property
        def states(self) -> int: ...

    @abstractmethod
    def allows(self, rule: str, start: str, split: str) -> bool: ...

    @cached_property
    def automaton(self) -> Automaton:
        return Automaton(self.width, self.radius)

    @property
    def shows_rule(self) -> bool:
        return False

    @property
    def asks_every_row(self) -> bool:
        return False

    @property
    def search_range(self) -> tuple[int, int]:
        return 1, 64

    def check_length(self, length: int) -> None:
        if length * self.width > MOST_CELLS:
            raise UsageError(f"That is too many cells to work out. Use --length {MOST_CELLS // self.width} or less.")
        self.orbit(min(length, 64), "test", Draws("check"), TRIES_TO_CHECK)

    def orbit(self, length: int, split: str, draws: Draws, tries: int = TRIES) -> Orbit:
        automaton = self.automaton
        for _ in range(tries):
            rule, start = random_bits(automaton.entries, draws), random_bits(self.width, draws)
            if not self.allows(rule, start, split):
                continue
            table = automaton.table(rule)
            shown = [start, *automaton.rows(table, start, self.states - 1)]
            known = table if self.protocol == "published" or self.shows_rule else automaton.learnt(shown)
            try:
                return Orbit(rule, shown, automaton.rows(known, shown[-1], length))
            except KeyError:
                continue
        raise UsageError(
            f"{self.states} rows of {self.width} cells seldom show enough of a rule of radius {self.radius}. "
            "Raise states or width, lower radius, or use --set protocol=published."
        )

    def problem(self, program: str, gold: Gold, orbit: Orbit) -> Problem:
        tags: Tags = {}
        if self.protocol == "published" and not self.shows_rule:
            known = self.automaton.learnt(orbit.shown)
            if futures := self.automaton.futures(known, orbit.shown[-1], len(orbit.future), self.asks_every_row):
                gold.ceiling, tags["determined"] = max(futures.values()), int(len(futures) == 1)
        return Problem(program, gold, (Step(len(program), row) for row in orbit.future), tags)
