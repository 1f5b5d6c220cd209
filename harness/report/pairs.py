"""Compares two models on the samples that both were scored on."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from msgspec import Struct

from harness.report.sections import Entry, Section
from harness.scoring.score import SCORED, Z_95

Sets = dict[int, tuple[int, int]]  # for each length, the samples scored and those right, a bit for each


class Pair(Struct):
    setting: str
    task: str
    first: str
    second: str
    length: int | None  # None for all lengths together
    n: int
    only_first: int  # the samples that only the first got right
    only_second: int
    difference: float  # the first's accuracy less the second's
    low: float
    high: float

    def swapped(self) -> "Pair":
        counts = self.n, self.only_second, self.only_first
        return _pair(self.setting, self.task, self.second, self.first, self.length, *counts)


def pairs(section: Section, by_length: bool = True) -> Iterator[Pair]:
    for task, entries in section.by_task.items():
        places: dict[int, dict[tuple[str, str], int]] = defaultdict(dict)
        sets = {entry.label: _sets(entry, places) for entry in entries}
        for first, second in combinations(sorted(sets), 2):
            counts = _shared(sets[first], sets[second])
            if not counts:
                continue
            for length, count in counts.items() if by_length else ():
                yield _pair(section.title, task, first, second, length, *count)
            yield _pair(section.title, task, first, second, None, *map(sum, zip(*counts.values(), strict=True)))


def paired_interval(n: int, only_first: int, only_second: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval for a difference of paired proportions."""
    first, second = (only_first + 1) / (n + 2), (only_second + 1) / (n + 2)
    margin = Z_95 * math.sqrt((first + second - (first - second) ** 2) / (n + 2))
    return max(first - second - margin, -1.0), min(first - second + margin, 1.0)


def _pair(setting: str, task: str, first: str, second: str, length: int | None, *counts: int) -> Pair:
    n, won, lost = counts
    return Pair(setting, task, first, second, length, n, won, lost, (won - lost) / n, *paired_interval(n, won, lost))


def _sets(entry: Entry, places: dict[int, dict[tuple[str, str], int]]) -> Sets:
    """Bits keep a study's thousand pairs quick. A sample is shared only if its prompt was the same."""
    sets: Sets = {}
    for score in entry.stored.scores.values():
        if score.status in SCORED:
            known = places[score.length]
            place = known.setdefault((score.id, score.prompt_hash), len(known))
            scored, right = sets.get(score.length, (0, 0))
            sets[score.length] = scored | 1 << place, right | score.correct << place
    return sets


def _shared(first: Sets, second: Sets) -> dict[int, tuple[int, int, int]]:
    counts = {}
    for length in sorted(first.keys() & second.keys()):
        (scored, right), (other_scored, other_right) = first[length], second[length]
        if both := scored & other_scored:
            differ = both & (right ^ other_right)
            counts[length] = both.bit_count(), (differ & right).bit_count(), (differ & other_right).bit_count()
    return counts
