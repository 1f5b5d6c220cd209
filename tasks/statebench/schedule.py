"""Which variables a source trace swaps and resets, and when. Each protocol has its own way."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, pairwise
from typing import NamedTuple

from harness.core import LONG
from harness.tasks.draws import Draws, random_words
from harness.tasks.swaps import Arrangement, Pair, look_alikes, mixes

MOST_RESETS = 64
# The share of the swaps that resets are spread over. A late reset lets a solver skip all that came before it.
PUBLISHED_SPAN, STRICT_SPAN = 0.8, 0.2
INSOLUBLE = 5  # the fewest variables whose swaps form an insoluble group


class Shape(NamedTuple):
    """The options that decide a trace. Variable number `variables` is the scratch variable."""

    published: bool
    variables: int
    values: int
    late: int

    @property
    def retired(self) -> int:
        """Three in eight, if that leaves an insoluble group, and two to swap before the late ones come."""
        return max(min(3 * self.variables // 8, self.variables - INSOLUBLE, self.variables - self.late - 2), 0)


class Schedule(NamedTuple):
    """A time is the number of swaps that come before it."""

    pairs: list[Pair]
    resets: list[int]
    reset_targets: Iterator[int]
    arrivals: Sequence[int] = ()  # of the late variables
    retired: Sequence[int] = ()  # the variables that are last written early on
    look_alikes: Sequence[Arrangement] = ()  # none where the swaps mix so well that any arrangement is one


def published_schedule(shape: Shape, swaps: int, resets: int, draws: Draws) -> Schedule:
    pairs, times = _balanced_pairs(shape.variables, swaps, draws), _reset_times(resets, PUBLISHED_SPAN * swaps)
    return Schedule(pairs, times, _busiest(shape.variables, pairs, times, draws))


def strict_schedule(shape: Shape, length: int, swaps: int, resets: int, draws: Draws) -> Schedule:
    """Resets and retirements come in the first fifth, so that the answer depends on all the rest."""
    present, early = shape.variables - shape.late, int(STRICT_SPAN * swaps)
    arrivals = [(number + 1) * swaps // (2 * shape.late) for number in range(shape.late)]
    order = draws.shuffled(range(present))
    retired, staying = order[: shape.retired], order[shape.retired :]
    retirements = [(number + 1) * early // len(retired) for number in range(len(retired))]

    def drawn(start: int, stop: int) -> list[Pair]:
        pairs: list[Pair] = []
        words = random_words(stop - start, draws.random())
        for low, high in pairwise(_cuts(start, stop, arrivals + retirements)):
            others = staying + list(range(present, present + bisect_right(arrivals, low)))
            retiring = retired[bisect_right(retirements, low) :]
            pairs += _uniform_pairs(shape, others, retiring, words[low - start : high - start])
        return pairs

    pairs, results, swapped = drawn(0, swaps), list[Arrangement](), shape.variables - shape.retired
    cuts = _cuts(early, swaps - (length + 5) // 6 if length >= LONG else swaps, arrivals)
    # A long trace's look-alikes share its last half.
    if not mixes(cuts[-1] - max([early, *arrivals]), swapped):
        pairs, results = look_alikes(pairs, cuts, shape.variables, drawn, draws)
    targets = (staying[draws.below(len(staying))] for _ in count())
    return Schedule(pairs, _reset_times(resets, STRICT_SPAN * swaps), targets, arrivals, retired, results)


def _reset_times(resets: int, span: float) -> list[int]:
    return [number * math.ceil(span) // resets for number in range(resets)]


def _cuts(start: int, stop: int, times: Sequence[int]) -> list[int]:
    return sorted({start, max(start, stop), *(time for time in times if start < time < stop)})


def _uniform_pairs(shape: Shape, others: list[int], retiring: list[int], words: Sequence[int]) -> list[Pair]:
    """While some variables are yet to retire, each swap takes one of them, so that they have a past to forget."""
    variables, every = others + retiring, _ordered_pairs(shape.variables)
    skipped = len(others) * (len(others) - 1) if retiring else 0
    choices = len(variables) * (len(variables) - 1) - skipped
    return [(variables[x], variables[y]) for word in words for x, y in [every[skipped + word % choices]]]


@cache
def _ordered_pairs(variables: int) -> list[Pair]:
    """Every ordered pair, with the k(k - 1) pairs of the first k variables first."""
    return [pair for high in range(variables) for low in range(high) for pair in ((low, high), (high, low))]


def _balanced_pairs(variables: int, swaps: int, draws: Draws) -> list[Pair]:
    """Rounds in which each variable is swapped once, so that a swap always takes two of the least swapped."""
    order: list[int] = []
    while len(order) < 2 * swaps:
        turn = draws.shuffled(range(variables))
        # With an odd number of variables, a pair spans two rounds.
        if len(order) % 2 == 0 or turn[0] != order[-1]:
            order += turn
    return list(zip(order[0 : 2 * swaps : 2], order[1 : 2 * swaps : 2], strict=True))


def _busiest(variables: int, pairs: list[Pair], times: list[int], draws: Draws) -> Iterator[int]:
    """At each time, the variable with the most swaps to come, and then the fewest resets."""
    priority, swap_weight = [0] * variables, MOST_RESETS + 1
    for x, y in pairs:
        priority[x] += swap_weight
        priority[y] += swap_weight
    for done, time in pairwise([0, *times]):
        for x, y in pairs[done:time]:
            priority[x] -= swap_weight
            priority[y] -= swap_weight
        highest = max(priority)
        tied = [variable for variable, rank in enumerate(priority) if rank == highest]
        priority[target := tied[draws.below(len(tied))]] -= 1
        yield target
