"""The 50% length that a run's stored scores imply, whatever chose their lengths."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.horizon.posterior import Posterior
from harness.horizon.sides import Tally, sides_seen, telling
from harness.scoring.score import wilson

MOST_WEIGHT = 100  # samples at one length: more would pin the estimate finer than the curves' shapes deserve
CLIFF, SURE_CLIFF = 0.7, 0.3  # a fall between neighbouring lengths, and between their intervals


class Fit(NamedTuple):
    """A figure is None where it lies outside the lengths that were scored, or the scores do not show it."""

    horizon: int | None = None
    low: int | None = None
    high: int | None = None


def fit(tallies: Sequence[Tally]) -> Fit:
    """`tallies` are in order of length."""
    above, below = sides_seen(tallies := telling(tallies))
    if not above and not below:
        return Fit()
    horizon, low, high = _estimate(tallies)
    return Fit(horizon if above and below else None, low if above else None, high if below else None)


def _estimate(tallies: Sequence[Tally]) -> Fit:
    lengths, correct, n, _ = np.array(tallies, dtype=float).T
    weight = np.minimum(1, MOST_WEIGHT / n)
    posterior = Posterior({tally.length: tally.chance for tally in tallies})
    deviance = posterior.observe_all(correct * weight, (n - correct) * weight)
    # Where no curve describes the scores, or the whole fall lies between two lengths, a curve would only be a guess.
    if deviance > len(n) + 3 * math.sqrt(2 * len(n)) or any(_is_cliff(*pair) for pair in pairwise(tallies)):
        return _bracket(tallies)
    low, middle, high = map(posterior.quantile, (0.025, 0.5, 0.975))
    shortest, longest = lengths[0], lengths[-1]
    return Fit(
        round(middle) if shortest <= middle <= longest else None,
        int(min(low, longest)) if low >= shortest else None,
        math.ceil(max(high, shortest)) if high <= longest else None,
    )


def _is_cliff(before: Tally, after: Tally) -> bool:
    gap = wilson(before.correct, before.n)[0] - wilson(after.correct, after.n)[1]
    return before.accuracy - after.accuracy >= CLIFF and gap >= SURE_CLIFF


def _bracket(tallies: Sequence[Tally]) -> Fit:
    """From the last length that is clearly above 50%, to the next that is clearly below."""
    low = max((t.length for t in tallies if wilson(t.correct, t.n)[0] > 0.5), default=0)
    high = min((t.length for t in tallies if t.length > low and wilson(t.correct, t.n)[1] < 0.5), default=0)
    crossings = (
        a.length * (b.length / a.length) ** ((a.accuracy - 0.5) / (a.accuracy - b.accuracy))
        for a, b in pairwise(tallies)
        if a.accuracy >= 0.5 > b.accuracy and low <= a.length < (high or math.inf)
    )
    return Fit(round(next(crossings, 0)) or None, low or None, high or None)
