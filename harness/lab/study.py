"""A study: many jobs, run in parallel and resumably."""

import logging
import os
import platform
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.core import UsageError, choose, kebab_case
from harness.disk import exclusive, write_json
from harness.extras import needing_extra
from harness.lab.job import JOB, RESULT, Result, StudyJob
from harness.lab.recipe import OF_ONE_ARCHITECTURE, SHAPE, Training
from harness.lab.search import at_best_rate, best, merits, trials
from harness.lab.studies import STUDIES
from harness.lab.studies.own import read_study
from harness.lab.summary import StudySummary, note_on, save_summary, tables_of
from harness.lab.workers import Report, ray_cluster, run_jobs
from harness.progress import Progress
from harness.runner.loop import run_to_end

log = logging.getLogger(__name__)


def study(
    name: str | PathLike[str],
    preset: str | None = None,
    *,
    arch: Sequence[str] = (),
    only: Sequence[str] = (),
    seeds: int | None = None,
    steps: int | None = None,
    batch_tokens: int | None = None,
    samples: int | None = None,
    workers: int | None = None,
    device: str | None = None,
    ray: str | None = None,
    out: str | PathLike[str] | None = None,
) -> StudySummary:
    """Run the jobs that have no result yet, and write the summary. The default preset is the study's shortest.

    `name` is a built-in study, or a TOML file. Each `arch` is added to its models.
    """
    if Path(name).suffix:
        name, design = Path(name).stem, read_study(Path(name).expanduser())
    else:
        design = STUDIES[name := choose("study", str(name), STUDIES)]
    preset = choose("preset", preset or next(iter(design.presets)), design.presets)
    for flag, count in {"seeds": seeds, "samples": samples, "workers": workers}.items():
        if count is not None and count < 1:
            raise UsageError(f"--{flag} is {count}. Give 1 or more.")
    changes = {key: value for key, value in {"steps": steps, "batch_tokens": batch_tokens}.items() if value is not None}
    jobs = [settled(job, samples, **changes) for job in _with_others(list(design.presets[preset]()), _words(arch))]
    kept = sorted({job.seed for job in jobs})[:seeds]
    # The search is that of the whole preset, so that keeping fewer jobs does not change their rates.
    search, jobs = trials(jobs), _narrowed([job for job in jobs if job.seed in kept], _words(only))
    search = [trial for trial in search if trial.series in {(job.after or job).series for job in jobs}]
    if ray and workers:
        raise UsageError("Ray decides how many jobs run at a time. Leave out --workers.")
    devices, threads = _share_out("cpu" if ray else device, workers, [job.training["arch"] for job in jobs])
    folder = Path(out or f"results/studies/{name}").expanduser()

    def run_here(homes: list[Path], report: Report) -> None:
        run_to_end(run_jobs(homes, devices, threads, report))

    with exclusive(folder), ray_cluster(ray, device) if ray else nullcontext(run_here) as run:
        tried, lost = _results(search, folder, run, "trials")
        rates = {series: best(found) for series, found in merits(tried, design.measure.merit).items()}
        results, failed = _results([due for job in jobs if (due := at_best_rate(job, rates))], folder, run, "jobs")
        # A rate at which training breaks down is a result of the search, unless every rate does.
        failed |= {job.name: lost[job.name] for job in search if job.series not in rates}
        # The machine that a cluster's jobs ran on is not this one.
        here = {"architecture": platform.machine(), "cores": str(os.cpu_count()), "device": devices[0].split(":")[0]}
        machine = {**({"cluster": "Ray"} if ray else here), "torch": version("torch")}
        tables, ours = tables_of(design, results, tried), version("statebench-harness")
        summary = StudySummary(name, preset, ours, machine, tables, results, failed, tried, note_on(results))
        if results:
            save_summary(folder, summary, design.measure)
    return summary


def _results(
    jobs: list[StudyJob], folder: Path, run: Callable[[list[Path], Report], None], noun: str
) -> tuple[list[Result], dict[str, str]]:
    """Runs those that have none. Also gives the jobs that failed, and why."""
    homes = {folder / "jobs" / job.name: job for job in jobs}
    due = [home for home, job in homes.items() if not _result(home, job)]
    for home in due:
        write_json(home / JOB, homes[home])
    if homes:
        log.info("%s: %d, of which %d are done.", noun.capitalize(), len(homes), len(homes) - len(due))
    faults: dict[str, str] = {}
    with Progress(noun, len(due), quiet=not due) as progress:

        def report(home: Path, fault: str) -> None:
            faults[home.name] = fault
            progress.done, progress.note = len(faults), f"Last: {home.name}"

        for wave in sorted({homes[home].wave for home in due}):
            run([home for home in due if homes[home].wave == wave], report)
    results = [result for home, job in homes.items() if (result := _result(home, job))]
    return results, {job: fault for job, fault in faults.items() if fault}


def _words(given: Sequence[str]) -> list[str]:
    return [word for text in ([given] if isinstance(given, str) else given) for word in text.replace(",", " ").split()]


def _with_others(jobs: list[StudyJob], archs: list[str]) -> list[StudyJob]:
    """Each new architecture gets the jobs of one that needs no settings of its own."""
    present = [job.training.get("arch") for job in jobs if not job.after]
    like = next((name for name in ("gdn", "mamba") if name in present), present[0])

    def copied(job: StudyJob, arch: str) -> StudyJob:
        training = {name: value for name, value in job.training.items() if name not in OF_ONE_ARCHITECTURE}
        training |= {"layers": 1} if arch == "registers" and not job.after else {}
        series = job.series.replace(like, arch) if like and like in job.series else f"{arch}, as {job.series}"
        return replace(
            job, series=series, training=training | {"arch": arch}, after=job.after and copied(job.after, arch)
        )

    originals = [job for job in jobs if (job.after or job).training.get("arch") == like]
    new = [arch for arch in dict.fromkeys(Training(arch).settled["arch"] for arch in archs) if arch not in present]
    return jobs + [copied(job, arch) for arch in new for job in originals]


def _narrowed(jobs: list[StudyJob], only: list[str]) -> list[StudyJob]:
    """`only` names architectures or tasks. Names of one kind are alternatives, and the two kinds both apply."""
    archs = [kebab_case(job.training["arch"]) for job in jobs]
    tasks = [kebab_case(task) for job in jobs for task in job.tasks]
    wanted = {choose("architecture or task", word, dict.fromkeys(archs + tasks)) for word in only}
    jobs = [job for job, arch in zip(jobs, archs, strict=True) if arch in wanted or wanted.isdisjoint(archs)]
    if not wanted.isdisjoint(tasks):
        kept = [",".join(task for task in job.tasks if kebab_case(task) in wanted) for job in jobs]
        jobs = [replace(job, task=task) for job, task in zip(jobs, kept, strict=True) if task]
    if not jobs:
        raise UsageError(f"No job of this preset has {' and '.join(only)}. Leave some out of --only.")
    return jobs


def settled(job: StudyJob, samples: int | None = None, **changes: Any) -> StudyJob:
    """With every default written out, so that the summary holds the whole configuration."""
    after, given = job.after and settled(job.after, samples, **changes), job.training | changes
    job = replace(job, version=max(task.version for task in job.problems[0].tasks))
    job = replace(job, samples=dict.fromkeys(job.samples, samples)) if samples else job
    if not after:
        return replace(job, training=_recipe(given))
    recipe = _recipe({name: value for name, value in given.items() if name not in SHAPE} | {"start": after.name})
    shape = {name: value for name, value in after.training.items() if name in SHAPE}
    training = {name: recipe[name] for name in recipe if name not in ("start", *SHAPE)}
    return replace(job, after=after, training=training | shape)


def _recipe(given: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(rates := given.get("learning_rate"), list):
        return Training(**given).settled
    return [_recipe(given | {"learning_rate": rate}) for rate in rates][0] | {"learning_rate": rates}  # noqa: RUF015


def _share_out(device: str | None, workers: int | None, archs: list[str]) -> tuple[list[str], int]:
    """A device for each worker, and the threads that each may use."""
    with needing_extra("train", "Studies"):
        import torch

        from harness.models.device import pick_device
    place, cores = pick_device(device, archs), torch.get_num_threads()
    if place.type == "cuda" and ":" not in (device or ""):
        places = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    else:
        places = [str(place)] * (cores if place.type == "cpu" else 1)
    count = workers or len(places)
    return (places * count)[:count], max(cores // count, 1)


def _result(home: Path, job: StudyJob) -> Result | None:
    try:
        result = msgspec.json.decode((home / RESULT).read_bytes(), type=Result)
    except (OSError, msgspec.MsgspecError):
        return None
    return result if result.job == job else None
