"""The order in which the data set's rows are asked. The files are sorted by condition, so theirs will not do."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness.core import grouped


class Entry(NamedTuple):
    id: str
    config: str
    length: int
    variables: str
    filler: str  # its share and kind
    lot: str  # a hash that twins share, so that every level is asked the same traces


def fair_order(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Numbers of variables take turns, and within them the fillers, so that any first few rows are an even draw."""
    by_lot = sorted(entries, key=lambda entry: (entry.lot, entry.id), reverse=True)
    piles = list(grouped(by_lot, lambda entry: (entry.variables, entry.filler)).values())
    drawn: Counter[tuple[str | None, str | None]] = Counter()

    def conditions(entry: Entry) -> list[tuple[str | None, str | None]]:
        return [(entry.variables, None), (entry.variables, entry.filler), (None, entry.filler)]

    while piles := [pile for pile in piles if pile]:
        entry = min(piles, key=lambda pile: ([drawn[each] for each in conditions(pile[-1])], pile[-1].lot)).pop()
        drawn.update(conditions(entry))
        yield entry
