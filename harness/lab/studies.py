"""The studies: for each, its presets, from the shortest."""

from collections.abc import Callable, Iterable
from typing import Any

from harness.lab.job import Job

Preset = Callable[[], list[Job]]

MAIN = ("transformer", "gdn", "gdn-neg", "hybrid-neg", "gdn-clip")
OTHERS = ("transformer-nope", "lstm", "gru", "mamba", "deltaproduct", "hybrid")
COUNTERS = ("gdn-neg", "deltaproduct")
SAMPLES = {8: 100, 64: 100, 256: 100, 1024: 100, 4096: 40, 16_000: 30, 64_000: 20}
LONGEST_WITH_ATTENTION = 4096  # on a CPU, where one trace of 64,000 takes minutes


def _level(
    task: str, archs: Iterable[str], seeds: Iterable[int], training: dict[str, Any], **options: object
) -> list[Job]:
    panel = ", ".join([task, *(f"{name}={value}" for name, value in options.items())])
    return [
        Job(panel, arch, task, options, seed, {"arch": arch, **training}, _samples(arch, training))
        for seed in seeds
        for arch in archs
    ]


def _samples(arch: str, training: dict[str, Any]) -> dict[int, int]:
    if training.get("size") == "paper":
        return dict.fromkeys(SAMPLES, 200)
    attends = arch.startswith(("transformer", "hybrid"))
    return {length: count for length, count in SAMPLES.items() if length <= LONGEST_WITH_ATTENTION or not attends}


def statebench_quick() -> list[Job]:
    training = {"steps": 2000}
    return [
        *_level("general_finite", ("transformer", "gdn", "gdn-neg", "gdn-clip"), [1], training),
        *_level("aperiodic", ("transformer", "gdn", "gdn-neg", "gdn-clip"), [1], training),
    ]


def statebench_small() -> list[Job]:
    training = {"steps": 2000}

    def everyone(task: str, **options: object) -> list[Job]:
        return _level(task, MAIN, [1, 2], training, **options) + _level(task, OTHERS, [1], training, **options)

    return [
        *everyone("general_finite"),
        *everyone("aperiodic"),
        *everyone("r_trivial"),
        *everyone("soluble"),
        *everyone("soluble", protocol="published"),
        *everyone("soluble", values=10),
    ]


def statebench_paper() -> list[Job]:
    training = {"size": "paper", "supervision": "tokens"}
    return [
        job
        for task in ("general_finite", "soluble", "aperiodic", "r_trivial")
        for job in _level(task, (*MAIN, "transformer-nope", "hybrid"), [1], training, protocol="published")
    ] + _level("soluble", MAIN, [1], training)


STUDIES: dict[str, dict[str, Preset]] = {
    "statebench": {"quick": statebench_quick, "small": statebench_small, "paper": statebench_paper},
}
