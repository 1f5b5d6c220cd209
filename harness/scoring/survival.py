"""How long conversations that are scored at every turn go without an error."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from harness.core import grouped
from harness.scoring.score import Z_95, Score, wilson

NONE_SEEN = -math.log(0.025)  # the most errors that one can expect and still see none


class SurvivalAt(Struct):
    updates: int
    survival: float
    low: float
    high: float


class Survival(Struct):
    """With 95% intervals. A length is None where it lies beyond what was seen."""

    curve: list[SurvivalAt]  # at the first answer, at each first error, and at the last answer
    horizon: int | None  # the first length by which half have erred
    low: int | None
    high: int | None
    error_rate: float  # the chance of a first error at each update, were it the same throughout
    error_rate_low: float
    error_rate_high: float

    def at(self, updates: int) -> SurvivalAt | None:
        """None past the last answer, unless no conversation was left by then."""
        known = [point for point in self.curve if point.updates <= updates]
        if not known or (updates > self.curve[-1].updates and known[-1].survival):
            return None
        return SurvivalAt(updates, known[-1].survival, known[-1].low, known[-1].high)


def survival(scores: Sequence[Score], chunk: int) -> Survival | None:
    """Kaplan and Meier's. A conversation that overflowed or is unfinished counts as far as it came."""
    ended: dict[int, float] = defaultdict(float)  # by the length of the last answer
    erred: dict[int, float] = defaultdict(float)
    widths: dict[int, float] = defaultdict(float)  # of the chunks that held the errors
    right = 0.0  # updates
    answered = (score for score in scores if score.position.right_to or score.position.first_error)
    for draws in grouped(answered, lambda score: score.id).values():
        for score in draws:
            position, weight = score.position, 1 / len(draws)  # so that a problem counts once
            last = position.first_error or position.right_to
            # A message runs an update or two over its chunk, so that no swap is split.
            last = last if last == score.length else last // chunk * chunk or last
            ended[last] += weight
            right += weight * position.right_to
            if position.first_error:
                erred[last] += weight
                widths[position.first_error - position.right_to] += weight
    if not ended:
        return None
    curve, left, share = [], sum(ended.values()), 1.0
    for updates in sorted({*ended, min(chunk, *ended)}):
        n = left / share  # all of them, unless some have dropped out
        share *= 0 if math.isclose(erred[updates], left) else 1 - erred[updates] / left
        curve.append(SurvivalAt(updates, round(share, 12), *wilson(share * n, n)))
        left -= ended[updates]
    horizon, unsure, high = (
        next((point.updates for point in curve if getattr(point, field) <= 0.5), None)
        for field in ("survival", "low", "high")
    )
    # An error lies somewhere within its chunk.
    low = (unsure - 1) // chunk * chunk if unsure else curve[-1].updates
    return Survival(curve, horizon, low or None, high, *_error_rate(right, widths))


def _error_rate(right: float, widths: dict[int, float]) -> tuple[float, float, float]:
    """The likeliest rate, and those whose likelihood is not much less."""
    if not widths:
        return 0, 0, -math.expm1(-NONE_SEEN / right)

    def likelihood(hazard: float) -> float:
        return -hazard * right + sum(count * math.log(-math.expm1(-hazard * width)) for width, count in widths.items())

    best = _crossing(lambda hazard: likelihood(1.0001 * hazard) >= likelihood(hazard), 1e-15, 50)
    least = likelihood(best) - Z_95**2 / 2
    low = _crossing(lambda hazard: likelihood(hazard) < least, 1e-300, best)
    high = _crossing(lambda hazard: likelihood(hazard) > least, best, 50)
    return -math.expm1(-best), -math.expm1(-low), -math.expm1(-high)


def _crossing(is_below: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(50):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if is_below(middle) else (low, middle)
    return low
