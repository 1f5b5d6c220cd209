"""Training one model from scratch."""

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harness.core import Style, Task, UsageError, needing_extra
from harness.lab.bar import progress_bar
from harness.lab.recipe import Training
from harness.tasks.problems import Problems

if TYPE_CHECKING:
    from harness.models.saved import TrainedOn

log = logging.getLogger(__name__)


def train(
    problems: Problems | str,
    training: Training | str = "gdn-clip",
    *,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Path:
    """Train a model, or resume its training, and give its folder.

    The longest of `problems.length` ends the curriculum; of several, the shortest starts it. `problems.seed` chooses
    the data and the first weights.
    """
    problems = Problems(problems) if isinstance(problems, str) else problems
    training = Training(training) if isinstance(training, str) else training
    task, *others = problems.tasks
    if others:
        raise UsageError(f"A model is trained on one task, and this is {len(problems.tasks)}. Try --task {task.name}.")
    if not task.lengths:
        raise UsageError(f"The task {task.name} has fixed problems, and none to train on. Try --task general_finite.")
    style = problems.style(task, chat=False)._replace(mode="generate")
    with needing_extra("train", "Training runs"):
        from harness.lab import data, folder, loop
        from harness.models import device, mixer, saved

    recipe, where = training.settled, device.pick_device(training.device and training.device.strip().lower())
    shape = mixer.Shape(*(recipe.pop(name) for name in mixer.Shape.__struct_fields__))
    trained_on = _trained_on(problems, task, style)
    words = data.vocabulary(task, style, trained_on, with_steps=training.supervision == "steps")
    config = saved.Config(saved.FORMAT_VERSION, shape, trained_on, recipe, words)
    path = Path(out or f"checkpoints/{task.name}-{training.arch}-{problems.seed}").expanduser()
    with folder.claim(path, config):
        if (path / saved.WEIGHTS).exists():
            log.log(logging.DEBUG if quiet else logging.INFO, "%s is trained already.", path)
            return path
        batches = data.Batches(task, style, trained_on, words, training.supervision, recipe["batch_tokens"])
        with progress_bar(recipe["steps"], "steps", quiet) as show:
            loop.fit(path, config, batches, where, show)
    return path


def _trained_on(problems: Problems, task: Task, style: Style) -> "TrainedOn":
    from harness.models.saved import TrainedOn

    *given, end = problems.lengths or [0]
    start, longest = task.curriculum(end or None)
    shortest = given[0] if given else min(start, longest)
    options = msgspec.to_builtins(task.changed_options)
    return TrainedOn(
        task.name, options, Path(style.format).name, problems.seed, shortest, longest, task.fingerprint(style)
    )
