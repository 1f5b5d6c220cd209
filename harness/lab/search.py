"""The short search over learning rates that each of a study's models gets."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from msgspec.structs import replace

from harness.core import grouped
from harness.lab.job import Result, ScoreAt, StudyJob

TRIAL_SHARE = 1 / 8  # of the steps


def trials(jobs: Iterable[StudyJob]) -> list[StudyJob]:
    """For each series, its first job at each rate, with seed 0, which the presets leave free."""
    firsts = [same[0] for same in grouped(filter(_rates, jobs), lambda job: job.series).values()]
    return [
        replace(
            job, seed=0, is_trial=True, scored_with={}, training=job.training | {"learning_rate": rate, "steps": steps}
        )
        for job in firsts
        for steps in [max(round(job.training["steps"] * TRIAL_SHARE), 1)]
        for rate in _rates(job)
    ]


def merits(results: Sequence[Result], merit: Callable[[ScoreAt], float]) -> dict[str, dict[float, float]]:
    """For each series and rate. A trial that failed, as by a loss that blew up, has no result."""
    return {
        series: {trial.job.training["learning_rate"]: fmean(map(merit, trial.points)) for trial in tried}
        for series, tried in grouped(results, lambda trial: trial.job.series).items()
    }


def best(merits: dict[float, float]) -> float:
    """Of rates that do equally well to two decimals, the one nearest the middle."""
    rates = sorted(merits)
    return max(rates, key=lambda rate: (round(merits[rate], 2), -abs(rates.index(rate) - (len(rates) - 1) / 2)))


def at_best_rate(job: StudyJob, rates: dict[str, float]) -> StudyJob | None:
    """None if its search, or that of the job it starts from, has no result."""
    after = job.after and at_best_rate(job.after, rates)
    if (job.after and not after) or (_rates(job) and job.series not in rates):
        return None
    return replace(
        job, after=after, training=job.training | ({"learning_rate": rates[job.series]} if _rates(job) else {})
    )


def _rates(job: StudyJob) -> list[float]:
    return rates if isinstance(rates := job.training["learning_rate"], list) else []
