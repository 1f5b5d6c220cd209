"""Reading stored runs."""

from os import PathLike
from pathlib import Path

from harness.core import UsageError
from harness.report.cells import Cell, summarize
from harness.store import find_runs
from harness.tasks import BUILT_IN


def read_report(*folders: str | PathLike[str], by: str | None = None) -> list[Cell]:
    """A cell for each run and length under these folders, or under `results`. `by` splits them by a tag."""
    runs = find_runs(Path(folder).expanduser() for folder in folders or ["results"])
    order = {name: place for place, name in enumerate(BUILT_IN)}
    runs.sort(
        key=lambda stored: (
            stored.run.model,
            order.get(stored.run.task, len(order)),
            stored.manifest.provenance.created,
        )
    )
    tag = by and by.strip().lower().replace("-", "_")
    cells: list[Cell] = []
    tags: set[str] = set()
    while runs:  # one at a time, to hold only one run's scores
        stored = runs.pop(0).load()
        cells += summarize(stored, stored.scores.values(), tag)
        tags.update(*(score.tags for score in stored.scores.values()))
    if tag and tag not in tags:
        raise UsageError.unknown("tag", tag, sorted(tags))
    return cells
