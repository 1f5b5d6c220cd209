"""A study: many jobs, run in parallel and resumably, and their summary."""

import dataclasses
import logging
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.core import UsageError, digest, needing_extra
from harness.lab.bar import progress_bar
from harness.lab.files import exclusive, write_json
from harness.lab.job import JOB, RESULT, Job, Result
from harness.lab.recipe import Training, choose
from harness.lab.studies import STUDIES
from harness.lab.workers import run_jobs
from harness.runner.loop import run_to_end

log = logging.getLogger(__name__)

SUMMARY = "summary.json"


class Summary(Struct):
    study: str
    preset: str
    harness_version: str
    machine: dict[str, str | int]
    results: list[Result]  # each with its job's configuration
    failed: dict[str, str]  # the jobs that have no result, and why


def study(
    name: str,
    preset: str | None = None,
    *,
    only: Sequence[str] = (),
    steps: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
) -> Summary:
    """Run the jobs that have no result yet, and write the summary. The default preset is the study's shortest."""
    name = choose("study", name, STUDIES)
    preset = choose("preset", preset or next(iter(STUDIES[name])), STUDIES[name])
    jobs = _narrowed(STUDIES[name][preset](), only, steps)
    devices, threads = _share_out(device, workers)
    folder = Path(out or f"results/studies/{name}").expanduser()
    with exclusive(folder):
        homes = {folder / "jobs" / job.name: job for job in jobs}
        due = [home for home, job in homes.items() if not _result(home, job)]
        for home in due:
            home.mkdir(parents=True, exist_ok=True)
            write_json(home / JOB, homes[home])
        log.info("%s, %s preset: %d jobs, of which %d are done.", name, preset, len(jobs), len(jobs) - len(due))
        faults: dict[str, str] = {}
        with progress_bar(len(due), "jobs") as show:

            def report(home: Path, fault: str) -> None:
                faults[home.name] = fault
                show(len(faults), f"Last: {homes[home].panel}, {homes[home].series}")

            run_to_end(run_jobs(due, devices, threads, report))
        machine: dict[str, str | int] = {"architecture": platform.machine(), "cores": os.cpu_count() or 1}
        machine |= {"device": devices[0].partition(":")[0], "torch": version("torch")}
        results = [result for home, job in homes.items() if (result := _result(home, job))]
        failed = {job: fault for job, fault in faults.items() if fault}
        summary = Summary(name, preset, version("statebench-harness"), machine, results, failed)
        if results:
            _write(folder, summary)
    return summary


def _narrowed(jobs: list[Job], only: Sequence[str], steps: int | None) -> list[Job]:
    """`only` names architectures or tasks. Names of one kind are alternatives, and the two kinds both apply."""
    given = [word.lower().replace("_", "-") for text in only for word in text.replace(",", " ").split()]
    kinds = [job.training["arch"] for job in jobs], [job.task.replace("_", "-") for job in jobs]
    wanted = {choose("architecture or task", word, dict.fromkeys(kinds[0] + kinds[1])) for word in given}
    keep = [[word in wanted or wanted.isdisjoint(kind) for word in kind] for kind in kinds]
    jobs = [job for job, *fits in zip(jobs, *keep, strict=True) if all(fits)]
    if not jobs:
        raise UsageError(f"No job of this preset has {' and '.join(given)}. Leave some out of --only.")
    for job in jobs:
        training = Training(**job.training)
        job.training = (training if steps is None else dataclasses.replace(training, steps=steps)).settled
    return jobs


def _share_out(device: str | None, workers: int | None) -> tuple[list[str], int]:
    """A device for each worker, and the threads that each may use."""
    with needing_extra("train", "Studies"):
        import torch

        from harness.models.device import pick_device
    if workers is not None and workers < 1:
        raise UsageError(f"--workers is {workers}. Give 1 or more.")
    place, cores = pick_device(device), torch.get_num_threads()
    if place.type == "cuda" and ":" not in (device or ""):
        places = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    else:
        places = [str(place)] * (cores if place.type == "cpu" else 1)
    count = workers or len(places)
    return (places * count)[:count], max(cores // count, 1)


def _result(home: Path, job: Job) -> Result | None:
    try:
        result = msgspec.json.decode((home / RESULT).read_bytes(), type=Result)
    except (OSError, msgspec.MsgspecError):
        return None
    return result if result.job == job else None


def _write(folder: Path, summary: Summary) -> None:
    """A summary that holds anything which this one lacks is kept beside it."""
    path = folder / SUMMARY
    if path.exists():
        try:
            old = msgspec.json.decode(path.read_bytes(), type=Summary)
            label, superseded = old.preset, all(result in summary.results for result in old.results)
        except msgspec.MsgspecError:
            label, superseded = "other", False
        if not superseded:
            kept = path.replace(folder / f"summary-{label}-{digest(path.read_bytes(), size=6)}.json")
            log.info("The earlier summary is now %s.", kept)
    write_json(path, summary)
    log.info("Wrote %s.", path)
