"""A study from a user's TOML file."""

import dataclasses
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from harness.core import UsageError, combinations, snake_case
from harness.disk import read_toml
from harness.lab.job import StudyJob
from harness.lab.recipe import Training, training_lengths
from harness.lab.studies.design import Study, panel
from harness.lab.train import check_trainable
from harness.tasks.problems import Problems, task_names

PRESET = "file"
MOST_JOBS = 2000
OF_MODELS = {field.name: field.type for field in dataclasses.fields(Training)}
OF_MODELS = {name: kind for name, kind in OF_MODELS.items() if name not in ("start", "device", "tensorboard")}
OF_MODELS |= {"learning_rate": float | Annotated[list[float], Meta(min_length=1)], "name": str}


class Plan(Struct):
    task: str | Annotated[list[str], Meta(min_length=1)]  # from the easiest
    models: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    mixed: bool = False  # whether one model learns all the tasks and settings
    length: int | None = None
    score_at: str | Annotated[list[int], Meta(min_length=1)] | None = None
    samples: Annotated[int, Meta(ge=1)] = 100
    seeds: Annotated[list[int], Meta(min_length=1)] = msgspec.field(default_factory=lambda: [1, 2, 3])
    format: str | None = None
    set: dict[str, Any] = {}


def read_study(path: Path) -> Study:
    """Flags of `train` above the first [[models]] are for every model."""
    given = _plain(read_toml(path))
    try:
        plan = msgspec.convert({name: given.pop(name) for name in Plan.__struct_fields__ if name in given}, Plan)
    except msgspec.ValidationError as error:
        raise UsageError(f"Cannot use {path}: {error}. docs/studies.md has an example.") from error
    models: dict[str, dict[str, Any]] = {}
    for own in plan.models:
        training = {name: _checked(name, value, path) for name, value in (given | _plain(own)).items()}
        training["arch"] = Training(training.get("arch")).settled["arch"]
        if (name := training.pop("name", training["arch"])) in models:
            raise UsageError(f"{path} has two models called {name}. Give each a name.")
        models[name] = training
    if plan.format and Path(plan.format).suffix:
        plan.format = str((path.parent / Path(plan.format).expanduser()).resolve())
    jobs = []
    for job in _jobs(plan, models):
        jobs.append(replace(job, template=plan.format))
        if len(jobs) > MOST_JOBS:
            raise UsageError(f"A study has up to {MOST_JOBS:,} jobs. Give {path} fewer models, seeds or settings.")
    return Study({PRESET: lambda: jobs})


def _jobs(plan: Plan, models: dict[str, dict[str, Any]]) -> Iterator[StudyJob]:
    tasks = task_names(plan.task)
    options, length = _plain(plan.set), plan.length and str(plan.length)
    lists = {name: value if isinstance(value, list) and not plan.mixed else [value] for name, value in options.items()}
    if empty := [name for name, value in options.items() if value == []]:
        raise UsageError(f"{empty[0]} has no value. Give one, or leave it out.")
    for task, chosen in product([",".join(tasks)] if plan.mixed else tasks, combinations(lists)):
        asked = Problems(task, length=plan.score_at)
        check_trainable(asked.tasks)
        # The verdicts need the training length itself.
        trained_to, *others = {training_lengths(each, plan.length)[1] for each in asked.tasks}
        if others:
            raise UsageError("These tasks train to different lengths. Give their mixture one, as in length = 32.")
        samples = dict.fromkeys(sorted({*asked.lengths_of(asked.tasks[0]), trained_to}), plan.samples)
        yield from panel(task, chosen, models, dict.fromkeys(plan.seeds), samples, length or None)


def _plain(table: dict[str, Any]) -> dict[str, Any]:
    return {snake_case(name): value for name, value in table.items()}


def _checked(name: str, value: Any, path: Path) -> Any:
    if name not in OF_MODELS:
        raise UsageError.unknown("setting", name, [*Plan.__struct_fields__, *OF_MODELS])
    try:
        return msgspec.convert(value, OF_MODELS[name], strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"In {path}, {name} cannot be {value!r}: {error}. See `harness train --help`.") from error
