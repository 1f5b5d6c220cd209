"""The horizon search against a fixed grid, on planted curves with simulated replies."""

import math
import sys
from collections import Counter
from collections.abc import Callable
from random import Random
from statistics import NormalDist, fmean, median, quantiles

from harness.horizon.fit import fit
from harness.horizon.posterior import Posterior
from harness.horizon.search import Search, search_lengths
from harness.horizon.sides import Tally
from harness.scoring.score import Score

from measure import save

CURVES, REPEATS = 1000, 200
GRID = [*(2**power for power in range(3, 16)), 64_000]
GRID_SAMPLES = 20

# Each falls from 1 to 0, and passes a half at x = 0. Only the first two are among those that the search fits.
SHAPES: dict[str, Callable[[float], float]] = {
    "logistic": lambda x: 1 / (1 + math.exp(min(x, 500))),
    "exponential": lambda x: 0.5 ** math.exp(min(0.7 * x, 500)),
    "normal": lambda x: NormalDist(0, 1.6).cdf(-x),
    "ramp": lambda x: min(max(0.5 - x / 5, 0), 1),
    "heavy tails": lambda x: 0.5 - math.atan(x) / math.pi,
    "two steps": lambda x: 0.3 * (x < -3) + 0.7 / (1 + math.exp(min(x - 0.92, 500))),
}


class Curve:
    def __init__(self, number: int, seed: int) -> None:
        self.random = random = Random(f"{seed}/{number}")
        self.shape = list(SHAPES)[number % len(SHAPES)]
        self.centre, self.slope = random.uniform(5, 14), 2 ** random.uniform(-0.3, 2)
        self.chance, self.ceiling = random.choice([0, 0, 0.2]), random.choice([1, 1, 0.95, 0.9, 0.8])
        self.reasoning = random.choice([0, 10])  # output tokens for each update
        low, high = 1.0, 2.0**20
        for _ in range(50):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.accuracy(middle) > 0.5 else (low, middle)
        self.horizon = low

    def accuracy(self, length: float) -> float:
        return self.chance + (self.ceiling - self.chance) * SHAPES[self.shape](
            self.slope * (math.log2(length) - self.centre)
        )

    def floor(self, length: float) -> float:
        return self.chance

    def reply(self, length: int) -> Score:
        correct, tokens = (
            self.random.random() < self.accuracy(length),
            (150 + 5 * length, min(50 + self.reasoning * length, 32_768)),
        )
        return Score("", length, {}, "ok", correct, correct, self.floor(length), *tokens, 0, 0, None)


class NoHorizon(Curve):
    """A model that is right equally often at every length, or else just as often as a solver that tracks nothing."""

    def __init__(self, number: int, seed: int, level: float | None) -> None:
        self.level = level
        super().__init__(number, seed)

    def accuracy(self, length: float) -> float:
        return self.floor(length) if self.level is None else self.level

    def floor(self, length: float) -> float:
        return self.chance if self.level else max(self.chance, min(1, (10 / length) ** 2))


def tokens(scores: list[Score]) -> int:
    return sum(score.input_tokens + score.output_tokens for score in scores)


def search(curve: Curve, ratio: float, most_samples: int) -> Search:
    searcher = Search({n: curve.floor(n) for n in search_lengths(GRID[0], GRID[-1])}, ratio, most_samples)
    while places := searcher.next_round():
        for length, _ in places:
            searcher.observe(curve.reply(length))
    return searcher


def without_horizon(level: float | None, seed: int) -> dict[str, float]:
    """The share of searches with each verdict, and of reports on five lengths that give a 50% length."""
    counts: Counter[str] = Counter({"found": 0})
    for curve in (NoHorizon(number, seed, level) for number in range(REPEATS)):
        counts[search(curve, 2, 400).result("").verdict] += 1
        right = {n: sum(curve.reply(n).correct for _ in range(GRID_SAMPLES)) for n in GRID[:9:2]}
        counts["given by a report"] += bool(fit([Tally(n, right[n], GRID_SAMPLES, curve.floor(n)) for n in right])[0])
    return {name: count / REPEATS for name, count in sorted(counts.items())}


def trial(curve: Curve) -> dict[str, float]:
    scores = [curve.reply(length) for length in GRID for _ in range(GRID_SAMPLES)]
    posterior = Posterior(dict.fromkeys(GRID, curve.chance))
    for score in scores:
        posterior.observe(score.length, score.correct)
    grid_low, grid_high = posterior.quantile(0.025), posterior.quantile(0.975)
    as_narrow, by_default = search(curve, grid_high / grid_low, 5000), search(curve, 2, 400)
    (low, _, high), (default_low, _, default_high) = as_narrow.interval(), by_default.interval()
    saving = tokens(scores) / tokens(as_narrow.scores)
    # The least that any method could spend: it is told the curve's shape, and samples only at the horizon.
    fall = (curve.accuracy(curve.horizon / 2**0.05) - curve.accuracy(curve.horizon * 2**0.05)) / 0.1
    ideal = (1.96 / fall / math.log2(grid_high / grid_low)) ** 2 * tokens([curve.reply(round(curve.horizon))])
    return {
        "saving": saving,
        "5x for a search that knows the curve": tokens(scores) / ideal >= 5,
        "5x fewer tokens at the grid's width": saving >= 5 and high / low <= grid_high / grid_low,
        "coverage at the grid's width": low <= curve.horizon <= high,
        "coverage with the defaults": default_low <= curve.horizon <= default_high,
        "coverage of the grid": grid_low <= curve.horizon <= grid_high,
        "samples with the defaults": len(by_default.scores),
        "found with the defaults": by_default.result("").verdict == "found",
    }


def summary(trials: list[dict[str, float]]) -> dict[str, float]:
    savings = [one["saving"] for one in trials]
    means = {key: round(fmean(one[key] for one in trials), 3) for key in trials[0] if key != "saving"}
    return {
        "curves": len(trials),
        "median saving": round(median(savings), 1),
        "tenth percentile": round(quantiles(savings, n=10)[0], 1),
        **means,
    }


def main(seed: int) -> None:
    trials = [(curve, trial(curve)) for curve in (Curve(number, seed) for number in range(CURVES))]
    groups = {"all": [one for _, one in trials]}
    for low, high in [(0, 8192), (0, 1024), (1024, 4096), (4096, 8192), (8192, 32_768)]:
        groups[f"horizons from {low} to {high}"] = [one for curve, one in trials if low < curve.horizon <= high]
    groups |= {shape: [one for curve, one in trials if curve.shape == shape] for shape in SHAPES}
    flat = {f"flat at {level}": without_horizon(level, seed) for level in (0.3, 0.45, 0.5, 0.55, 0.6, 0.7)}
    flat["only the floor"] = without_horizon(None, seed)
    save("horizon", {"seed": seed, **{name: summary(group) for name, group in groups.items()}, **flat})


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
