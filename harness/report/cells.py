"""One row of results for each run and length."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, get_args

from msgspec import Struct

from harness.backends.params import flattened
from harness.core import Mode, Run, Status, digest, grouped
from harness.scoring.draws import interval, majority, problem_shares
from harness.scoring.score import AS_ASKED, SCORED, Score
from harness.scoring.survival import Survival, SurvivalAt, survival
from harness.store import Stored
from harness.tasks import TASKS
from harness.tasks.problems import is_outdated

STATUSES: tuple[Status, ...] = get_args(Status)
OUTDATED = "An earlier release made these problems. They may have shortcuts that chance does not allow for."


class Cell(Struct):
    """A figure is None where nothing was scored, or where the price is unknown."""

    model: str
    task: str
    format: str
    mode: Mode
    options: dict[str, Any]
    length: int
    n: int  # the problems that count towards accuracy
    correct: int | float  # With draws, a problem earns the share of them that are right.
    accuracy: float | None
    low: float | None
    high: float | None
    variable_accuracy: float | None
    chance: float
    counts: dict[Status, int]
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    mock: bool
    seed: int
    backend: dict[str, Any]
    max_output_tokens: int | None
    window: int | None
    caveat: str
    folder: str
    slice: dict[str, str]  # the tag and its range, in a report by tag
    as_asked: float | None  # the share of the samples that count whose answer had the form that was asked for
    metrics: dict[str, float] = {}  # the means of the task's other figures, such as its ceiling
    overall: dict[str, float] = {}  # the task's figures for the run as a whole, such as DepthScore
    unfinished: str = ""  # why the results that it is part of are not whole, and the next step
    outdated: bool = False  # whether an earlier release made the problems, and this one makes others
    charged_usd: float = 0  # the most that it can have cost, with lost replies at their worst case
    reported_models: list[str] = []  # as the server named them
    draws: int = 1
    majority: float | None = None  # with draws, the accuracy of a vote among them
    survival: Survival | None = None  # of conversations that are scored at every turn
    prompt_tokens: int | None = None  # the mean of the samples that count, where they have a count and one turn
    chat: bool = True  # whether the prompts had instructions, or were text to continue
    prompts: str = ""  # the fingerprint of the template, the options and the split

    @property
    def scored(self) -> int:
        """Every draw counts here."""
        return sum(self.counts[status] for status in SCORED)


def summarize(stored: Stored, scores: Iterable[Score], by: str | None = None, unfinished: str = "") -> list[Cell]:
    groups = grouped(scores, lambda score: (score.length, bucket(score.tags.get(by)) if by else (0, "")))
    of_run = {"unfinished": unfinished, "outdated": is_outdated(stored.run)}
    cells = [_cell(stored, groups[key], {by: key[1][1]} if by else {}, **of_run) for key in sorted(groups)]
    if not by and (task := TASKS.get(stored.run.task)):
        overall = task.overall({cell.length: cell.accuracy for cell in cells if cell.accuracy is not None})
        for cell in cells:
            cell.overall = overall
    return cells


def survival_of(run: Run | Cell, scores: Sequence[Score]) -> Survival | None:
    return survival(scores, run.options["chunk"]) if run.options.get("ask") == "every" else None


def checkpoints(cell: Cell) -> list[SurvivalAt]:
    """A survival curve at lengths that double."""
    first = cell.options.get("chunk", cell.length)
    lengths = {min(first << doublings, cell.length) for doublings in range(cell.length.bit_length() + 1)}
    return list(filter(None, map(cell.survival.at, sorted(lengths)))) if cell.survival else []


def backend_settings(backend: Mapping[str, Any]) -> dict[str, Any]:
    """Short enough for a heading. JSON and CSV have them whole."""
    shown = {name: value for name, value in backend.items() if name != "param"} | flattened(backend.get("param", {}))
    if system := backend.get("system"):
        shown["system"] = f'"{system}"' if len(system) <= 40 else f'"{system[:30]}…" ({digest(system, size=6)})'
    return {name: f"{value:g}" if isinstance(value, float) else value for name, value in shown.items()}


def caveat_of(stored: Stored) -> str:
    provenance = stored.manifest.provenance
    models = provenance.reported_models
    mixed = f"The server answered as {' and as '.join(models)}, so this may mix models." * (len(models) > 1)
    return f"{provenance.caveat} {mixed}".strip()


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    parts = list(costs)
    return None if None in parts else math.fsum(filter(None, parts))


def _cell(stored: Stored, scores: list[Score], slice: dict[str, str], **of_run: Any) -> Cell:
    run, provenance, unsettled = stored.run, stored.manifest.provenance, stored.unsettled
    scored = [score for score in scores if score.status in SCORED]
    shares, draws, curve = problem_shares(scored), 1 + max(score.draw for score in scores), survival_of(run, scores)
    accuracy, low, high = (fmean(shares), *interval(shares)) if scored else (None, None, None)
    # Conversations that err end first, so those that have ended are no fair draw while others have not.
    if curve and len(scored) < len(scores):
        end = curve.at(scores[0].length)
        accuracy, low, high = (end.survival, end.low, end.high) if end else (None, None, None)
    chance = (min if curve else fmean)(score.chance for score in scored or scores)
    counts = Counter(score.status for score in scores)
    tokens = [score.input_tokens for score in scored if score.input_tokens and "chunk" not in run.options]
    return Cell(
        model=run.model,
        task=run.task,
        format=run.format,
        mode=run.mode,
        options=run.options,
        length=scores[0].length,
        n=len(shares),
        correct=sum(shares),
        accuracy=accuracy,
        low=low,
        high=high,
        variable_accuracy=fmean(score.variable_accuracy for score in scored) if scored else None,
        chance=float(f"{chance:.12g}"),
        as_asked=fmean(score.read_by in AS_ASKED for score in scored) if scored else None,
        counts={status: counts[status] for status in STATUSES},
        input_tokens=sum(score.input_tokens for score in scores),
        output_tokens=sum(score.output_tokens for score in scores),
        cost_usd=total_cost(score.cost_usd for score in scores),
        mock=stored.is_mock,
        seed=run.seed,
        backend=run.backend,
        max_output_tokens=run.max_output_tokens,
        window=provenance.window,
        caveat=caveat_of(stored),
        folder=str(stored.path),
        slice=slice,
        metrics=_means(scored),
        charged_usd=math.fsum(score.charged_usd + unsettled.get(score.episode, 0) for score in scores),
        reported_models=provenance.reported_models,
        draws=draws,
        majority=majority(scored) if scored and draws > 1 and not curve else None,
        survival=curve,
        prompt_tokens=round(fmean(tokens)) if tokens else None,
        chat=run.chat,
        prompts=run.prompts,
        **of_run,
    )


def _means(scored: list[Score]) -> dict[str, float]:
    """A figure that only some samples have would not describe the cell."""
    return {
        name: fmean(score.metrics[name] for score in scored)
        for name in (scored[0].metrics if scored else ())
        if all(name in score.metrics for score in scored)
    }


def bucket(value: str | float | None) -> tuple[float, str]:
    """Where a tag's value sorts, and its range: tenths for a share, doublings for a count."""
    if value is None or isinstance(value, str):
        return math.inf, value or "no tag"
    if isinstance(value, float):
        low = min(math.floor(value * 10), 9) / 10 if value <= 1 else 2 ** math.floor(math.log2(value))
        return low, f"{low:g}-{low + 0.1 if value <= 1 else 2 * low:g}"
    low = 1 << value.bit_length() >> 1
    return low, f"{low}-{2 * low - 1}" if low > 1 else str(low)
