"""A grid posterior over falling accuracy curves. Positions are in octaves: log2 of the length."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

STEP, MARGIN = 1 / 8, 3  # The grid runs past the lengths tried, for models that never fall or never succeed.
SLOPES = {0.35: 1, 0.6: 2, 1.0: 3, 1.6: 3, 2.5: 2, 4.0: 1.5, 8.0: 1}  # per octave, with prior weights
CEILINGS = {0.995: 4, 0.95: 2, 0.87: 1.5, 0.77: 1, 0.65: 0.7}
LUCK = 0.005  # No single reply may rule a curve out.


class Posterior:
    """Each curve falls from a ceiling to chance, passes 50% at its horizon, and is logistic or exponential."""

    def __init__(self, lengths: Sequence[int], chance: float) -> None:
        self.lengths = list(lengths)
        octaves = np.log2(lengths)
        self._horizons = np.arange(octaves[0] - MARGIN + STEP / 2, octaves[-1] + MARGIN, STEP)
        floor = max(chance, LUCK)
        slope, ceiling = (axis.reshape(-1) for axis in np.meshgrid(list(SLOPES), list(CEILINGS)))
        weight = np.outer(list(CEILINGS.values()), list(SLOPES.values())).reshape(-1)
        half = (0.5 - floor) / (ceiling - floor)
        past = np.exp(np.minimum(slope * (octaves[:, None, None] - self._horizons[:, None]), 50))
        shapes = (1 / (1 + past * (1 / half - 1)), half**past)
        # Indexed by length, horizon, and everything else about the curve.
        self._accuracy: Array = np.concatenate([floor + (ceiling - floor) * shape for shape in shapes], axis=-1)
        self._belief: Array = np.tile(weight, (len(self._horizons), len(shapes)))
        self._belief /= self._belief.sum()

    def observe(self, length: int, correct: bool) -> None:
        accuracy = self._accuracy[self.lengths.index(length)]
        self._belief *= accuracy if correct else 1 - accuracy
        self._belief /= self._belief.sum()

    def observe_all(self, right: Array, wrong: Array) -> float:
        """Takes a count for each length, and gives the deviance of the curve that fits them best."""
        fit = np.tensordot(right, np.log(self._accuracy), 1) + np.tensordot(wrong, np.log1p(-self._accuracy), 1)
        self._belief *= np.exp(fit - fit.max())
        self._belief /= self._belief.sum()
        return float(-2 * ((right + wrong) @ _entropy(right / (right + wrong)) + fit.max()))

    def quantile(self, share: float) -> float:
        """A length that the horizon is below with this probability."""
        below = np.cumsum(self._belief.sum(axis=1))
        return math.pow(2, np.interp(share, [0, *below], [self._horizons[0] - STEP / 2, *(self._horizons + STEP / 2)]))

    def information(self, longest: int) -> Array:
        """For each length, what one more sample is expected to reveal about the horizon, in nats."""
        # How far the horizon lies outside the lengths that can be tried is of no interest.
        inside = np.flatnonzero((self._horizons > math.log2(self.lengths[0])) & (self._horizons < math.log2(longest)))
        above = np.searchsorted(self._horizons, math.log2(longest))
        starts = np.concatenate([[0], inside, [above]])
        belief = np.add.reduceat(self._belief.sum(axis=1), starts) + 1e-300
        right = np.add.reduceat(np.einsum("lhc,hc->lh", self._accuracy, self._belief), starts, axis=1)
        gain: Array = _entropy(right.sum(axis=1)) - _entropy(right / belief) @ belief
        return gain


def _entropy(probability: Array) -> Array:
    p = np.clip(probability, 1e-12, 1 - 1e-12)
    return -p * np.log(p) - (1 - p) * np.log1p(-p)
