"""The questions of Siems et al.: tracking state through sparse prints, and through swaps that are not seen."""

from functools import partial

from harness.lab.job import Job
from harness.lab.studies.design import TINY, Study, alike, panel


def _code_trace(seeds: list[int], samples: int, **training: object) -> list[Job]:
    models = alike(("transformer", "gdn", "gdn-neg"), **training)
    lengths = dict.fromkeys((32, 64, 256, 1024), samples)
    return [job for spacing in (1, 4, 8) for job in panel("code_trace", {"spacing": spacing}, models, seeds, lengths)]


def _hidden_swaps(variables: int, seeds: list[int], samples: int, **training: object) -> list[Job]:
    models = alike(("gdn", "gdn-neg", "lstm", "gru", "gdn-clip"), **training)
    lengths = dict.fromkeys((16, 32, 128, 512), samples)
    schedules: dict[str, dict[str, object]] = {"random": {"spacing": 1}, "adversarial": {"schedule": "adversarial"}}
    return [
        job
        for name, options in schedules.items()
        for job in panel("hidden_swaps", {"variables": variables, **options}, models, seeds, lengths, "32", name)
    ]


CODE_TRACE = Study(
    {
        "small": partial(_code_trace, [1, 2], 40, **TINY, steps=1500),
        "paper": partial(_code_trace, [1, 2, 3], 200, size="paper", supervision="tokens"),
    },
    "reveal_accuracy",
    "Prints foreseen",
)
HIDDEN_SWAPS = Study(
    {
        "small": partial(_hidden_swaps, 3, [1, 2], 40, **TINY, steps=1500),
        "paper": partial(_hidden_swaps, 5, [1, 2, 3], 200, size="medium"),
    },
    "reveal_distance",
    "Distance from the posterior",
)
