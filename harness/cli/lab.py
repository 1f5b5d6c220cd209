"""The training lab's commands."""

import logging
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, ArgumentCollection, Parameter, Token
from cyclopts.config import Dict

import harness
from harness.cli import completers
from harness.cli.app import app
from harness.cli.flags import Json, TaskFlags
from harness.cli.outcome import INCOMPLETE
from harness.core import UsageError, kebab_case
from harness.disk import read_toml
from harness.lab.recipe import Training
from harness.models import ARCHITECTURES
from harness.report.text import as_json, table

if TYPE_CHECKING:
    from harness.tasks.problems import Problems

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingTask(TaskFlags):
    task: Annotated[
        list[str],
        Parameter(help="Tasks for one model to learn, as in general_finite or statebench.", completer=completers.tasks),
    ]
    format: Annotated[
        str | None, Parameter(help="One wording or more, as in code,rooms.", completer=completers.formats)
    ] = None
    set: Annotated[list[str] | None, Parameter(help="A task option, with one value or more: variables=2,4,8.")] = None
    length: Annotated[
        list[str] | None,
        Parameter(help="The longest problem to train on, or the shortest and the longest: 6,256. Default: the task's."),
    ] = None
    seed: Annotated[int, Parameter(help="Chooses the problems and the first weights.")] = 0
    mode: Annotated[None, Parameter(parse=False)] = None
    chunk: Annotated[None, Parameter(parse=False)] = None
    ask: Annotated[None, Parameter(parse=False)] = None
    history: Annotated[None, Parameter(parse=False)] = None


@dataclass(frozen=True)
class TrainingFlags(Training):
    arch: Annotated[str | None, Parameter(completer=lambda _: list(ARCHITECTURES))] = None
    """The architecture. See `harness list`. Default: gdn-clip."""


def _read_config(command: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Gives each flag that was not typed its value from the file."""
    for token in arguments["--config"].tokens:
        given = read_toml(Path(token.value).expanduser())
        flags = {kebab_case(name): value for name, value in given.items()}
        if not isinstance(options := flags.pop("set", {}), dict):
            raise UsageError(f"In {token.value}, set must be a table: a line [set], and then NAME = VALUE lines.")
        typed = re.findall(r"([\w-]+)\s*=", " ".join(setting.value for setting in arguments["--set"].tokens))
        for name, value in options.items():
            if kebab_case(name) not in map(kebab_case, typed):
                setting = f"{name}={_with_commas(value)}"
                arguments["--set"].tokens.append(Token(keyword="--set", value=setting, source=token.value))
        if "format" in flags:
            flags["format"] = _with_commas(flags["format"])
        Dict(flags, use_commands_as_keys=False, source=token.value)(command, commands, arguments)


def _with_commas(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


@app.command(sort_key=7.1, config=_read_config)
def train(
    *,
    task: Annotated[TrainingTask, Parameter(name="*", group="Problems")],
    training: Annotated[TrainingFlags | None, Parameter(name="*", group="Training")] = None,
    config: Annotated[Path | None, Parameter(help="A TOML file with any of these flags. Typed flags win.")] = None,
    out: Annotated[str | None, Parameter(help="The model's folder. Default: checkpoints/TASK-ARCH-SEED.")] = None,
) -> None:
    """Train a small model from scratch. The same command resumes.

    Example: harness train --task statebench --arch registers
    """
    from harness.api.experiment import swept_problems

    mixture = swept_problems(task=task.task, length=task.length, seed=task.seed, format=task.format, set=task.set)
    folder = harness.train(mixture, training or Training(), out=out)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, one process speaks for all.
        return
    from harness.models.saved import read_config

    print(folder)
    _tell_score(folder, mixture, training.device if training else None)
    asked = ["--task", *task.task, *(["--format", task.format] if task.format else [])]
    asked += [word for setting in task.set or [] for word in ("--set", setting)]
    own = f"@{arch}" if ":" in (arch := read_config(folder).shape.arch) else ""
    command = ["harness", "run", "--model", f"checkpoint:{folder}{own}", *asked, "--mode", "generate"]
    log.info("To score it at more lengths: %s", shlex.join(command))


def _tell_score(folder: Path, mixture: list["Problems"], device: str | None) -> None:
    from harness.lab.held_out import beats_chance, held_out

    rows, unlearnt = [["trained on", "length", "n", "exact match", "per variable", "chance"]], []
    for part, cells in (scores := list(held_out(folder, mixture, device))):
        for cell in cells:
            figures = cell.accuracy, cell.variable_accuracy, cell.chance
            rows.append([part, f"{cell.length:,}", str(cell.n), *(f"{figure or 0:.2f}" for figure in figures)])
        unlearnt += [] if any(map(beats_chance, cells)) else [part]
    for line in ["On held-out problems:", *table(rows, None).splitlines()]:
        log.info("%s", line)
    advice = "Try more --steps, or another --learning-rate or --arch, with another --out."
    if len(unlearnt) == len(scores):
        log.warning(
            "It learnt nothing: its exact match does not beat chance, even on the shortest problems. %s", advice
        )
    elif unlearnt:
        log.warning("It does not beat chance on: %s. %s", "; ".join(unlearnt), advice)


@app.command(sort_key=7.2)
def study(
    name: Annotated[
        str,
        Parameter(
            help="statebench, published, code-trace, hidden-swaps, cellular, group-word, or a TOML file.",
            completer=completers.studies,
        ),
    ],
    *,
    preset: Annotated[str | None, Parameter(help="quick, small, or paper (for a GPU). Default: the shortest.")] = None,
    arch: Annotated[list[str] | None, Parameter(help="Architectures to add, by name or as module:Name.")] = None,
    only: Annotated[list[str] | None, Parameter(help="Architectures or tasks to keep, separated by commas.")] = None,
    seeds: Annotated[int | None, Parameter(help="Keep only this many of the preset's seeds.")] = None,
    steps: Annotated[int | None, Parameter(help="Training steps for every job, in place of the preset's.")] = None,
    batch_tokens: Annotated[int | None, Parameter(help="Tokens in each step, in place of the preset's.")] = None,
    samples: Annotated[int | None, Parameter(help="Samples for each length, in place of the preset's.")] = None,
    workers: Annotated[int | None, Parameter(help="Jobs at a time. Default: one for each GPU, or else core.")] = None,
    device: Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 or mps. Default: the best.")] = None,
    ray: Annotated[str | None, Parameter(help="A Ray cluster's address, or auto. Its nodes must share --out.")] = None,
    out: Annotated[str | None, Parameter(help="The study's folder. Default: results/studies/NAME.")] = None,
    json: Json = False,
) -> int:
    """Train and score architectures side by side. The same command resumes.

    Example: harness study statebench --preset quick
    """
    sizes = {"seeds": seeds, "steps": steps, "batch_tokens": batch_tokens, "samples": samples, "workers": workers}
    summary = harness.study(name, preset, arch=arch or (), only=only or (), device=device, ray=ray, out=out, **sizes)
    tables = [f"{title}\n{table(rows)}" for title, rows in summary.tables.items()]
    print(as_json(summary) if json else "\n\n".join([*tables, summary.note]).rstrip())
    for job, fault in summary.failed.items():
        log.error("%s: %s", job, fault)
    if summary.failed:
        log.warning("Incomplete: %d jobs have no result. The same command resumes.", len(summary.failed))
    return INCOMPLETE if summary.failed else 0
