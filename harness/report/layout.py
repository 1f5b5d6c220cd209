"""Gives each setting that a sweep varied its place in a figure: the axis, a colour, or a column or row of panels."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from msgspec.structs import replace

from harness.core import UsageError, grouped
from harness.report import charts
from harness.report.sections import Sweep
from harness.report.settings import (
    NUMBER,
    capital,
    in_words,
    natural,
    setting_named,
    settings,
    task_in_words,
    task_order,
)
from harness.report.text import one_line, span

Facts = dict[str, str]  # each setting in words

MOST_ROWS, MOST_LINES = 8, 12
QUALIFIERS = {"chunk": ["ask", "history"], "filler": ["filler_share"]}


class Figure(NamedTuple):
    caption: str  # what all its lines share
    points: list[charts.Point]
    axis: str
    measure: str

    def chart(self, palette: Sequence[str]) -> charts.Spec:
        return charts.accuracy_chart(self.points, self.axis, palette, self.measure)


def axes(sweep: Sweep) -> list[str]:
    """The settings that varied."""
    runs = [settings(entry.cells[0]) for entry in sweep.entries]
    names = dict.fromkeys(name for run in runs for name in run)
    return [name for name in names if len({str(run.get(name)) for run in runs}) > 1]


def swept(sweep: Sweep) -> list[str]:
    """The axes along which some model has a line: its runs differ in that setting alone, or its name in a number."""
    found = []
    for axis in axes(sweep):
        lines = grouped(_marks(sweep, axis)[0], lambda mark: tuple(mark[0].values())).values()
        places = [{point.place for _, point in line} for line in lines]
        numbered = any(isinstance(place, float) for own in places for place in own)
        if axis != "task" and any(len(own) > 1 for own in places) and (axis != "model" or numbered):
            found.append(axis)
    return found


def axis_named(given: str, sweeps: Sequence[Sweep]) -> str:
    known = list(dict.fromkeys([*charts.X_TITLES, *(name for sweep in sweeps for name in axes(sweep))]))
    if name := setting_named(given, [*known, "length"]):
        return "updates" if name == "length" else name
    raise UsageError(f"{UsageError.unknown('axis', given, known)} Only a setting that varied can be the axis.")


def palette_of(sweeps: Iterable[Sweep]) -> list[str]:
    return list(dict.fromkeys(label for sweep in sweeps for label in sweep.labels))


def figure(sweep: Sweep, axis: str = "updates") -> Figure:
    """Tasks are columns and models are colours. Where there is only one, a setting takes its place."""
    marks, title = _marks(sweep, axis)
    every = [facts for facts, _ in marks]

    def count(*names: str) -> int:
        return len({tuple(facts.get(name) for name in names) for facts in every})

    rows = [name for name in (every[0] if every else ()) if count(name) > 1 and name not in ("task", "model")]
    colours = ["model"]
    if count("model") == 1 and (fitting := [name for name in rows if count(name) <= MOST_LINES]):
        rows.remove(name := max(fitting, key=count))
        colours = [name]
    column = rows.pop() if count("task") == 1 and rows else "task"
    for name in sorted(rows, key=count):
        if count(*rows) > MOST_ROWS and count(*colours, name) <= MOST_LINES and name != "length":
            rows.remove(name)
            colours.append(name)
    used = {column, *colours, *rows}
    shared = [words for name, words in (every[0] if every else {}).items() if name not in used]
    sizes = span(point.n or 0 for _, point in marks) if marks else ""
    notes = [
        ", ".join(filter(None, shared)),
        sweep.fixed.removesuffix("."),
        f"Intervals are 95%, and n = {sizes} at each point",
    ]
    if "length" in rows and count(*rows) > MOST_ROWS:
        lengths = sorted({point.length for _, point in marks})
        most = max(MOST_ROWS // count(*set(rows) - {"length"}), 1)
        kept = sorted({lengths[(2 * at + 1) * len(lengths) // (2 * most)] for at in range(most)})
        marks = [(facts, point) for facts, point in marks if point.length in kept]
        notes.append(f"{len(kept)} of {len(lengths)} lengths; --where length=N chooses others")
    marks.sort(key=lambda mark: [natural(mark[0][name].replace(",", "")) for name in rows if "length" in rows])

    def said(facts: Facts, names: Sequence[str], between: str) -> str:
        return between.join(filter(None, (facts.get(name) for name in names)))

    points = [
        replace(
            point,
            series=said(facts, colours, ", ") or charts.MEASURE,
            task=facts.get(column, "") if column == "task" else capital(facts[column]),
            band=capital(said(facts, rows, "; ")),
        )
        for facts, point in marks
    ]
    measure = charts.SURVIVAL if sweep.cells[0].options.get("ask") == "every" else charts.MEASURE
    return Figure(". ".join(filter(None, notes)) + ".", points, title, measure)


def _marks(sweep: Sweep, axis: str) -> tuple[list[tuple[Facts, charts.Point]], str]:
    """Each point with the settings of its run, and the name of the axis."""
    by_length, marks = axis in charts.X_TITLES, []
    title, pattern, places = (axis, "", {}) if by_length else _places(sweep, axis)
    runs = [(section, entry) for section in sweep.sections for own in section.by_label.values() for entry in own]
    for section, entry in sorted(runs, key=lambda run: task_order(run[1].task)):
        facts = {"task": task_in_words(entry.task), "model": entry.label_without(axis), "pattern": pattern}
        facts |= {name: in_words(name, section.posed.get(name)) for name in sweep.varied}
        for main, qualifiers in QUALIFIERS.items():
            if main in facts:  # A qualifier with one value goes wherever its setting does.
                words = [facts.pop(name, "") for name in qualifiers if name != axis and _follows(sweep, name)]
                facts[main] = "; ".join(filter(None, [facts[main], *words]))
        if axis != "model":
            facts.pop(axis, None)
        for cell in entry.cells:
            for point in charts.points(cell, entry.label):
                if point.accuracy is not None and by_length:
                    marks.append((facts, point))
                elif point.accuracy is not None:
                    at = replace(point, place=places[entry.folder], training_length=None)
                    marks.append((facts | {"length": in_words("length", point.length)}, at))
    return marks, title


def _follows(sweep: Sweep, name: str) -> bool:
    return len({section.posed.get(name) for section in sweep.sections} - {None}) < 2


def _places(sweep: Sweep, axis: str) -> tuple[str, str, dict[str, str | float]]:
    """The axis's title, the pattern of names that differ only in a number N, and each run's place on the axis."""
    values: dict[str, Any] = {entry.folder: settings(entry.cells[0]).get(axis) for entry in sweep.entries}
    title = capital(axis.replace("_", " "))
    if all(type(value) in (int, float) for value in values.values()):
        return title, "", values
    if axis == "task":
        return title, "", {folder: task_in_words(value) for folder, value in values.items()}
    # Labels have a system prompt or a hash in short.
    values = {e.folder: e.name if axis == "model" else e.details.get(axis) or values[e.folder] for e in sweep.entries}
    names = {folder: "none" if value in (None, "") else one_line(str(value)) for folder, value in values.items()}
    split = {folder: NUMBER.split(name) for folder, name in names.items()}
    differing = [at for at, parts in enumerate(zip_longest(*split.values())) if len(set(parts)) > 1]
    if len(differing) == 1 and (at := differing[0]) % 2:
        pattern = "".join("N" if place == at else part for place, part in enumerate(next(iter(split.values()))))
        return (
            f"N in the {title.lower()}'s name",
            pattern,
            {folder: float(parts[at]) for folder, parts in split.items()},
        )
    return title, "", dict(names)
