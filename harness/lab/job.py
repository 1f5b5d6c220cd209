"""One job of a study: train a model, then score it. `python -m harness.lab.job FOLDER` runs the one in that folder."""

import json
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness.core import UsageError, combinations, digest
from harness.disk import file_hash, write_json
from harness.lab.held_out import evaluate
from harness.lab.recipe import SHAPE, Training
from harness.lab.train import train
from harness.prompts import BUILT_IN
from harness.tasks.problems import Problems, task_names

JOB, RESULT = "job.json", "result.json"
LONGEST_WITH_ATTENTION = 4096  # on a CPU, where one trace of 64,000 takes minutes
TRIAL_SEED = 1000  # of the problems that choose a learning rate, which are not those of the results


class StudyJob(Struct):
    panel: str  # what is asked. "{task}" stands for each task of a mixture.
    series: str  # who is asked
    task: str  # or several, from the easiest
    options: dict[str, Any]  # A list is a mixture too.
    seed: int
    training: dict[str, Any]  # the fields of `Training`. A list of learning rates asks for a search.
    samples: dict[int, int]  # for each length to score
    length: str | None = None  # to train on, where it is not the task's default
    after: "StudyJob | None" = None  # the job whose model it starts from
    template: str | None = None  # a format, or a file that is built in or has a whole path
    version: int = 1  # the task's, so that results on other problems are not reused
    scored_with: dict[str, Any] = {}  # options, where fewer are scored than trained on
    is_trial: bool = False  # of a learning rate

    @property
    def name(self) -> str:
        is_own = self.template and Path(self.template).is_absolute()
        wording = file_hash(Path(self.template)) if self.template and is_own else self.template
        extras = filter(None, [self.length, self.after and self.after.name, wording, self.version - 1])
        words = re.findall(r"[\w.-]+", f"{self.panel} {self.series} {self.seed}".replace("{task}", "mixed"))
        return "-".join([*words, digest(self.task, self.options, self.training, *extras, size=6)])

    @property
    def wave(self) -> int:
        """How many jobs must finish, one after another, before this one can start."""
        return self.after.wave + 1 if self.after else 0

    @property
    def problems(self) -> list[Problems]:
        return self._mixture(self.options, length=self.length, seed=self.seed)

    def scored_on(self, length: int) -> list[tuple[str, Problems]]:
        """By panel. Every model gets the same problems, whatever its own seed."""
        options, panels = self.options | self.scored_with, []
        for each in self._mixture(
            options, length=length, samples=self.samples[length], seed=TRIAL_SEED * self.is_trial
        ):
            swept = "".join(f", {name}={each.options[name]}" for name in options if isinstance(options[name], list))
            panels += [(self.panel.replace("{task}", str(part.task)) + swept, part) for part in each.by_task()]
        return panels

    @property
    def tasks(self) -> list[str]:
        return task_names(self.task)

    def _mixture(self, options: dict[str, Any], **more: Any) -> list[Problems]:
        format = str(BUILT_IN / self.template) if self.template and Path(self.template).suffix else self.template
        lists = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
        posed = partial(Problems, self.task, format=format, mode="generate", **more)
        return [posed(options=each) for each in combinations(lists)]


class ScoreAt(Struct):
    panel: str
    length: int
    n: int
    correct: int
    accuracy: float | None
    low: float | None
    high: float | None
    variable_accuracy: float | None
    chance: float
    metrics: dict[str, float] = {}

    def figure(self, name: str) -> float | None:
        return self.accuracy if name == "accuracy" else self.metrics.get(name)


class Result(Struct):
    job: StudyJob
    parameters: int
    training_length: int
    training_tokens: int
    training_seconds: float
    points: list[ScoreAt]


def run_job(folder: Path, device: str | None) -> None:
    from harness.lab.folder import METRICS
    from harness.models.device import pick_device
    from harness.models.network import count_parameters
    from harness.models.saved import load_network, read_config

    job = msgspec.json.decode((folder / JOB).read_bytes(), type=StudyJob)
    model = _trained(job, folder.parent, device)
    network, points = load_network(model, config := read_config(model)), list[ScoreAt]()
    is_slow = not network.recurrent and pick_device(device).type == "cpu"
    lost = set[str]()  # panels on which it has nothing right any more
    for length in job.samples:
        if length > config.longest and (job.is_trial or (is_slow and length > LONGEST_WITH_ATTENTION)):
            break
        for panel, problems in job.scored_on(length):
            if panel not in lost:
                cell = evaluate(model, problems, folder / "runs", device)
                points.append(point := msgspec.convert(msgspec.structs.asdict(cell) | {"panel": panel}, ScoreAt))
                if length >= config.longest and not point.correct and not point.metrics:
                    lost.add(panel)
    last = json.loads((model / METRICS).read_bytes().splitlines()[-1])
    result = Result(job, count_parameters(network), config.longest, last["tokens"], last["seconds"], points)
    write_json(folder / RESULT, result)


def _trained(job: StudyJob, jobs: Path, device: str | None) -> Path:
    start = str(_trained(job.after, jobs, device)) if job.after else None
    training = {name: value for name, value in job.training.items() if not (start and name in SHAPE)}
    folder = jobs / job.name / job.name
    return train(job.problems, Training(**training, start=start, device=device), out=folder, quiet=True)


if __name__ == "__main__":
    try:
        run_job(Path(sys.argv[1]), sys.argv[2])
    except UsageError as error:
        sys.exit(str(error))
