"""What the extractors need to know of a kind of answer: a state, or an option's letter."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

Claim = tuple[str, str | None]  # a name and its value, which is None if hedged or unreadable
Values = dict[str, str | None]


class Statement(NamedTuple):
    """What one sentence says."""

    claims: Sequence[Claim] = ()
    lead: str = ""  # the words before the first claim
    direct: bool = False  # The lead only joins: "so the value of".
    bare: bool = False  # The sentence has no talk: only names, values and what joins them.


class Grammar(Protocol):
    names: Sequence[str]

    def sentences(self, reply: str) -> list[str]:
        """The reply in plain words."""

    def as_asked(self, line: str) -> dict[str, str] | None:
        """The answer, if the line has the form that the prompt asks for."""

    def parse(self, sentence: str, marked: bool = False) -> Statement:
        """Where a marker has announced an answer, less will do for one: "3, 7", or "B"."""


def agreed(claims: Iterable[Claim]) -> Values:
    """A name that is given two values has none."""
    values: Values = {}
    for name, value in claims:
        values[name] = value if values.get(name, value) == value else None
    return values
