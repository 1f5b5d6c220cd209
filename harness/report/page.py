"""The report as one HTML file that needs no network."""

import base64
import hashlib
import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from harness.report import charts, kinds, layout, slices, tables, vega
from harness.report.cells import total_cost
from harness.report.examples import MOST_CHARACTERS, Failures, breaking_length, failures_of
from harness.report.mistakes import KINDS
from harness.report.pairs import Pair, pairs
from harness.report.recipe import commands
from harness.report.samples import Shown, show_command
from harness.report.sections import Entry, Section, Sweep
from harness.report.settings import capital, describe, listed, task_in_words
from harness.report.summary import Summary, summaries
from harness.report.text import as_argument, dollars, printable, shortened
from harness.store import Stored

FOLDER = Path(__file__).parent
MOST_VARIABLES, MOST_COMPARED, MOST_NAMED = 24, 40, 6


class Subject(NamedTuple):
    sweeps: Sequence[Sweep]
    runs: Mapping[str, Stored]  # by folder
    arguments: Sequence[str]  # that give `harness report` these runs


def page(subject: Subject) -> str:
    with ThreadPoolExecutor(1) as pool:
        bundle = pool.submit(vega.script)
        content = _content(subject)
        template = _template()
        scripts = [bundle.result(), _read("page.js")]
    return template.render(
        **content,
        version=version("statebench-harness"),
        chart_style=charts.STYLE,
        style=Markup(_read("page.css")),
        scripts=map(Markup, scripts),
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "breaking_length": breaking_length,
        "capital": capital,
        "commands": commands,
        "count": "{:,}".format,
        "describe": describe,
        "dollars": dollars,
        "from_here": lambda lines: f"cd {shlex.quote(str(Path.cwd()))} &&\n" + " &&\n".join(lines),
        "lead": tables.pair_value,
        "listed": lambda names: listed(names, MOST_NAMED),
        "shortened": lambda text: shortened(text, MOST_CHARACTERS),
        "show_command": show_command,
        "variables": _variables,
        "words": task_in_words,
    }
    return environment.from_string(_read("page.jinja"))


def _content(subject: Subject) -> dict[str, Any]:
    entries = [entry for sweep in subject.sweeps for entry in sweep.entries]
    palette, failures = layout.palette_of(subject.sweeps), failures_of(entries, subject.runs)
    return {
        "parts": [_sweep(sweep, palette, failures, subject.runs) for sweep in subject.sweeps],
        "entries": entries,
        "runs": subject.runs,
        "models": len({entry.cells[0].model for entry in entries}),
        "samples": sum(len(entry.scores) for entry in entries),
        "cost": total_cost(cell.cost_usd for entry in entries for cell in entry.cells),
        "failures": failures,
        "pairs_command": shlex.join(["harness", "report", *subject.arguments, "--table", "pairs"]),
        "undiagnosed": kinds.UNKNOWN,
    }


def _sweep(
    sweep: Sweep, palette: Sequence[str], failures: Mapping[Entry, Failures], runs: Mapping[str, Stored]
) -> dict[str, Any]:
    rows = summaries(sweep)
    table = tables.summary_table(sweep, rows)
    return {
        "sweep": sweep,
        "table": table,
        "explanations": tables.explanations(value for row in table.rows.values() for value in row.values()),
        "bars": dict(_bars(sweep, rows)),
        **_curves(sweep, palette),
        "metrics": [table for task in sweep.tasks for table in tables.metric_tables(sweep, task)],
        "tags": list(slices.by_tag(sweep, palette)),
        "details": sorted(
            (detail for section in sweep.sections for detail in _details(sweep, section, palette, failures, runs)),
            key=lambda detail: sweep.labels.index(detail["label"]),
        ),
    }


def _curves(sweep: Sweep, palette: Sequence[str]) -> dict[str, Any]:
    """A chart and its caption for each axis, and the lines that the tokens axis lacks."""
    figures = {"updates": layout.figure(sweep), "tokens": (tokens := layout.figure(sweep, "tokens"))}
    figures["tokens"] = tokens._replace(points=[point for point in tokens.points if point.tokens])
    figures |= {axis.replace("_", " "): layout.figure(sweep, axis) for axis in layout.swept(sweep)}
    lacking = {entry.label for entry in sweep.entries if any(cell.n and not cell.prompt_tokens for cell in entry.cells)}
    return {
        "curves": {axis: (drawn.caption, drawn.chart(palette)) for axis, drawn in figures.items() if drawn.points},
        "uncounted": [label for label in sweep.labels if label in lacking],
    }


def _details(
    sweep: Sweep,
    section: Section,
    palette: Sequence[str],
    failures: Mapping[Entry, Failures],
    runs: Mapping[str, Stored],
) -> Iterator[dict[str, Any]]:
    leads = _leads(section)
    for label, entries in section.by_label.items():
        cells = [cell for entry in entries for cell in entry.cells]
        failed = [entry for entry in entries if failures[entry].total]
        folders = [as_argument(folder) for entry in failed for folder in runs[entry.folder].folders]
        survival = [point for cell in cells if cell.survival for point in charts.points(cell, label)]
        tasks = {entry.task for entry in entries}
        rivals = [other for other, own in section.by_label.items() if other != label and tasks & {e.task for e in own}]
        yield {
            "label": label,
            "name": " · ".join(filter(None, [label, sweep.heading(section)])),
            "entries": entries,
            "outcomes": failed and charts.outcome_chart(cells),
            "survival": survival and charts.accuracy_chart(survival, palette=palette, measure=charts.SURVIVAL),
            "leads": leads and leads[label],
            "unpaired": [other for other in rivals if leads and other not in leads[label]],
            "report": shlex.join(["harness", "report", *folders]),
            **_mistakes(section, entries, failures),
        }


def _mistakes(section: Section, entries: Sequence[Entry], failures: Mapping[Entry, Failures]) -> dict[str, Any]:
    found = [row for entry in entries for row in kinds.counted(section, entry, failures[entry].diagnoses)]
    bars = [
        {"task": task_in_words(row.task), "length": row.length, "of": whose, "kind": kinds.kind_in_words(row.mistake)}
        | {"rank": list(KINDS).index(row.mistake), "share": round(count / row.diagnosed, 4), "n": row.diagnosed}
        for row in found
        for whose, count in {"model": row.count, "guess": row.by_guess}.items()
        if count
    ]
    seen = {row.mistake for row in found if row.count or row.by_guess}
    return {
        "mistakes": bars and charts.mistake_chart(bars, list(map(kinds.kind_in_words, KINDS))),
        "meanings": [kinds.meaning(kind) for kind in KINDS if kind in seen],
        "diagnosed": sum(row.count for row in found),
        "wrong": sum(len(own) for entry in entries for own in entry.wrong.values()),
    }


def _bars(sweep: Sweep, rows: Mapping[Entry, Summary]) -> Iterator[tuple[tuple[object, str], list[float]]]:
    """Where each estimate and its interval lie along a log scale of the sweep's lengths, in percent."""
    ends = [math.log(end) for row in rows.values() for end in (row.shortest, row.longest) if end]
    if len(set(ends)) < 2:
        return
    least, span = min(ends), max(ends) - min(ends)
    for section, entry in [(each, entry) for each in sweep.sections for entry in each.entries]:
        if (row := rows[entry]).shortest and row.longest and (row.horizon or row.low or row.high):
            low, high = row.low or row.shortest, row.high or row.longest
            places = [round(100 * (math.log(length) - least) / span, 1) for length in (row.horizon or low, low, high)]
            yield (tables.row_of(sweep, section, entry), task_in_words(entry.task)), places


def _leads(section: Section) -> dict[str, dict[str, dict[str, Pair]]] | None:
    """By model, rival and task. None where the pairs are too many for a page."""
    if len(section.by_label) > MOST_COMPARED:
        return None
    leads: dict[str, dict[str, dict[str, Pair]]] = {label: defaultdict(dict) for label in section.by_label}
    for pair in pairs(section, by_length=False):
        leads[pair.first][pair.second][pair.task] = pair
        leads[pair.second][pair.first][pair.task] = pair.swapped()
    return {label: {rival: own[rival] for rival in section.by_label if rival in own} for label, own in leads.items()}


def _variables(sample: Shown) -> list[str]:
    """All of a small state, and the wrong ones first of a large one."""
    right_last = sorted(sample.gold, key=lambda name: sample.answer.get(name) == sample.gold[name])
    kept = set(right_last[:MOST_VARIABLES])
    return [name for name in sample.gold if name in kept]


def _visible(value: object) -> object:
    return printable(value) if type(value) is str else value


def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
