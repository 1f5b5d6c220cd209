"""What a study is made of."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from harness.lab.job import Result, ScoreAt, StudyJob
from harness.tasks.problems import task_names

Rows = list[list[str]]

# One start each, so that every architecture has the same number of steps.
TINY: dict[str, Any] = {"layers": 2, "heads": 2, "batch_tokens": 2048, "restarts": 0}
RATES = [0.002, 0.005, 0.012]
PASS_MARK = 0.8


class Measure(NamedTuple):
    name: str = "accuracy"  # or that of a metric
    title: str = "Exact match"
    mark: float = PASS_MARK
    less_is_better: bool = False

    def passes(self, point: ScoreAt) -> bool:
        figure = point.figure(self.name)
        return figure is not None and (figure <= self.mark if self.less_is_better else figure >= self.mark)

    def merit(self, point: ScoreAt) -> float:
        """For a short trial, in which exact match would mostly be zero."""
        figure = point.variable_accuracy if self.name == "accuracy" else point.figure(self.name)
        return 1 - (1 if figure is None else figure) if self.less_is_better else figure or 0


class Study(NamedTuple):
    presets: dict[str, Callable[[], Iterable[StudyJob]]]  # from the shortest. Each gives its easiest jobs first.
    measure: Measure = Measure()
    findings: Callable[[Sequence[Result]], dict[str, Rows]] | None = None  # its own tables, in place of the verdicts


def panel(
    task: str,
    options: dict[str, Any],
    models: Mapping[str, dict[str, Any]],
    seeds: Iterable[int],
    samples: dict[int, int],
    length: str | None = None,
    name: str = "",
) -> Iterator[StudyJob]:
    """Each model, with each seed, on one setting of a task."""
    name = name or ", ".join(
        ["{task}", *(f"{key}={value}" for key, value in options.items() if not isinstance(value, list))]
    )
    name = name if len(task_names(task)) > 1 else name.replace("{task}", task)
    for seed, (series, training) in product(seeds, models.items()):
        yield StudyJob(name, series, task, options, seed, training, samples, length)


def alike(archs: Iterable[str], **training: object) -> dict[str, dict[str, Any]]:
    """Architectures with one recipe."""
    return {arch: {"arch": arch, **training} for arch in archs}
