"""What a study may conclude. A failure is a finding only beside a control that the same recipe passed."""

from collections.abc import Sequence

from harness.core import grouped
from harness.lab.job import Result, ScoreAt
from harness.lab.studies.design import Measure, Rows

FAILS, UNTRAINED, NOT_RUN, NOT_SCORED = "fails", "did not train", "not run", "not scored"


def verdicts(results: Sequence[Result], measure: Measure) -> dict[str, Rows]:
    """For each model, level and seed. The levels come in the order of the jobs, which is from the easiest."""
    levels: dict[str, None] = {}
    cells: dict[tuple[str, str], list[str]] = {}
    passed: set[tuple[str, int, object]] = set()
    for result in results:
        job = result.job
        recipe = job.series, job.seed, job.training["supervision"]
        for level, points in grouped(result.points, lambda point: point.panel).items():
            held = _held(points, result.training_length, measure)
            levels[level] = None
            cells.setdefault((job.series, level), []).append(held or (FAILS if recipe in passed else UNTRAINED))
            if held and held != NOT_SCORED:
                passed.add(recipe)
    rows = [
        [series, *(" / ".join(cells.get((series, level), [NOT_RUN])) for level in levels)]
        for series in dict.fromkeys(result.job.series for result in results)
    ]
    mark = f"{measure.title.lower()} {measure.mark:g} or {'less' if measure.less_is_better else 'more'}"
    title = (
        f"The longest length with {mark}, for each seed; + if no longer one was scored.\n"
        f'One that misses its training length "{FAILS}" if it passed an easier level, and else "{UNTRAINED}".'
    )
    return {title: [["model", *levels], *rows]}


def _held(points: list[ScoreAt], training_length: int, measure: Measure) -> str:
    """Empty if it fails at its training length, or the nearest scored below."""
    if not (trained := [point for point in points if point.length <= training_length]):
        return NOT_SCORED
    held = ""
    for point in points[len(trained) - 1 :]:
        if not measure.passes(point):
            return held
        held = f"{point.length:,}"
    return f"{held}+"
