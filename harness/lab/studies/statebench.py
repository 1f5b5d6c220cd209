"""Which architectures learn each level, and how far past their training length they hold it."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from harness.lab.job import StudyJob
from harness.lab.studies.design import RATES, TINY, Study, alike, panel
from harness.tasks.problems import task_names

LEVELS = task_names("statebench")
MAIN = ("transformer", "gdn-neg", "gdn-clip", "registers")
SAMPLES = {8: 100, 64: 100, 256: 100, 1024: 50, 4096: 30, 16_000: 20, 64_000: 20}
PAPERS = ("transformer", "transformer-nope", "gdn", "gdn-neg", "hybrid", "hybrid-neg")
AS_PUBLISHED = {"protocol": "published", "variables": [2, 4, 8, 16]}
OTHERS = {
    "r_trivial": ("mamba",),
    "aperiodic": ("mamba", "gdn", "deltaproduct", "hybrid", "hybrid-neg"),
    "general_finite": ("mamba", "gdn", "deltaproduct", "hybrid", "hybrid-neg"),
}
# An RNN is slow to learn which value belongs to which name.
RNN = TINY | {"layers": 1, "width": 128, "span": 512, "steps": 8000, "learning_rate": RATES}


def _models(archs: tuple[str, ...], **recipe: Any) -> dict[str, dict[str, Any]]:
    models = alike(archs, **TINY, parameters=100_000, **recipe)
    return {arch: model | {"layers": 1} if arch == "registers" else model for arch, model in models.items()}


def quick() -> Iterator[StudyJob]:
    models = _models(("transformer", "gdn", "gdn-neg", "gdn-clip"), steps=1500, learning_rate=RATES[1])
    for task in ("aperiodic", "general_finite"):
        yield from panel(task, {}, models, [1], SAMPLES, "64")


def small() -> Iterator[StudyJob]:
    for task in LEVELS:
        thrice = (*MAIN, "transformer-nope") if task in LEVELS[:2] else MAIN
        for archs, seeds in ((thrice, [1, 2, 3]), (OTHERS.get(task, ()), [1])):
            yield from panel(task, {}, _models(archs, steps=2000, learning_rate=RATES), seeds, SAMPLES, "64")
        if task == "r_trivial":
            yield from panel(task, {}, alike(["lstm"], **RNN), [1], SAMPLES, "64")


def _as_published(task: str, models: dict[str, dict[str, Any]], samples: dict[int, int], length: str) -> list[StudyJob]:
    jobs = panel(task, AS_PUBLISHED, models, [1], samples, length)
    return [replace(job, scored_with={"variables": 8}) for job in jobs]


def paper() -> Iterator[StudyJob]:
    models = alike((*PAPERS, "gdn-clip"), size="paper", supervision="tokens")
    for task in LEVELS:
        yield from _as_published(task, models, dict.fromkeys(SAMPLES, 200), "256")


def published() -> list[StudyJob]:
    """The paper's protocol, numbers of variables and loss, in one small model for all levels."""
    models = _models(("transformer", "gdn", "gdn-neg"), supervision="tokens", steps=4000, learning_rate=RATES[1])
    return _as_published("statebench", models, SAMPLES, "64")


STUDY = Study({"quick": quick, "small": small, "paper": paper})
PUBLISHED = Study({"small": published})
