"""Goes back from a stored run to the commands that make it."""

import json
import os
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

from harness.backends.base import Model
from harness.backends.params import flattened
from harness.core import Task, UsageError, grouped
from harness.store import Recipe, Stored
from harness.tasks import find_tasks
from harness.tasks.problems import CONVERSATION, Problems, is_outdated

NOT_REPEATED = ("base_url", "concurrency", "timeout", "device")  # An address as typed can hold credentials.


def note_recipe(stored: Stored, model: Model, problems: Problems, task: Task) -> None:
    flags = {name: value for name, value in vars(model).items() if name not in NOT_REPEATED}
    flags["model"] = None if callable(model.model) else model.model  # No command can name an object.
    params = flattened(stored.run.backend.get("param", {}))  # These hold no key.
    flags["param"] = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in params.items()] or None
    format = problems.style(task, stored.run.chat).format
    stored.manifest.provenance.recipe = Recipe(flags, type(task).name, task.changed_options, format, problems.split)


def commands(stored: Stored) -> list[str]:
    """They ask for as many samples at each length as are stored, in a new run beside this one.

    There are none if no command can name the model or make the problems. An imported run's export its problems.
    """
    try:
        recipe, run = recipe_of(stored), stored.run
        formats = find_tasks(recipe.task)[0].formats
    except UsageError:
        return []
    unnamed = not recipe.model.get("model") or run.model.startswith("python:__main__:") or "<" in recipe.model["model"]
    if is_outdated(run) or not (recipe.format in formats or Path(recipe.format).is_file()):
        return []
    if unnamed and not run.model.startswith("imported:"):
        return []
    model = {**recipe.model, "base_url": run.backend.get("server")}
    posed = {"task": recipe.task, "format": recipe.format, "mode": run.mode, "seed": run.seed}
    posed |= {name: run.options[name] for name in CONVERSATION if "chunk" in run.options}
    draws = 1 + max(score.draw for score in stored.scores.values())
    options = [word for name, value in recipe.options.items() for word in ("--set", f"{name}={value}")]
    sizes = Counter({score.id: score.length for score in stored.scores.values()}.values())
    lines = []
    for samples, lengths in grouped(sorted(sizes), sizes.__getitem__).items():
        asked = {**posed, "length": ",".join(map(str, lengths)), "samples": samples}
        if run.model.startswith("imported:"):
            name = f"problems-{run.hash}-{lengths[0]}.jsonl"
            lines.append(["harness", "export", name, *_flags(asked), *options])
            lines[-1] += ["--completion"] * (not run.chat) + ["--split", recipe.split] * (recipe.split != "test")
            continue
        asked |= {"draws": draws} if draws > 1 else {}
        # The first begins the run, and the rest add to it. A pipeline would begin another unless told to reuse.
        switches = ["reuse"] * run.model.startswith("python:") if lines else ["fresh"]
        out = {"out": os.path.normpath(stored.path / os.pardir)}
        if recipe.split == "test":
            flags = [*_flags(model), *_flags(asked), *options, *_flags(out), *(f"--{name}" for name in switches)]
            lines.append(["harness", "run", *flags])
        else:  # Only Python can ask a model for another split.
            problems = {**asked, "options": recipe.options, "split": recipe.split}
            more = "".join(f", {name}={value!r}" for name, value in (dict.fromkeys(switches, True) | out).items())
            call = f"from harness import *; run(Model(**{model!r}), Problems(**{problems!r}){more})"
            lines.append(["python", "-c", call])
    return list(map(shlex.join, lines))


def recipe_of(stored: Stored) -> Recipe:
    """A run that noted none has all but the paths in its identity."""
    if recipe := stored.manifest.provenance.recipe:
        return recipe
    run = stored.run
    find_tasks(run.task)  # It refuses a module:Name, which `Problems` would import.
    model = {"model": run.model, "max_output_tokens": run.max_output_tokens}
    model |= {name: run.backend.get(name) for name in ("effort", "dtype", "temperature")}
    task = Problems(run.task, length=next(iter(stored.scores.values())).length, options=run.options).tasks[0]
    return Recipe(model, run.task, task.changed_options, run.format, stored.manifest.provenance.split)


def _flags(values: dict[str, Any]) -> list[str]:
    given = [(name, each) for name, value in values.items() for each in (value if isinstance(value, list) else [value])]
    pairs = [(f"--{name.replace('_', '-')}", str(value)) for name, value in given if value is not None]
    # A value that starts with a hyphen would be taken for a flag.
    return [word for flag, value in pairs for word in ([f"{flag}={value}"] if value.startswith("-") else [flag, value])]
