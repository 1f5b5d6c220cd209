"""What the tables say. `markup` writes them out, and the page lays them out itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.core import grouped
from harness.report.cells import Cell, total_cost
from harness.report.pairs import Pair, pairs
from harness.report.sections import Section
from harness.report.summary import Summary, summaries
from harness.report.text import dollars


class Value(NamedTuple):
    figure: str = ""
    interval: str = ""
    remark: str = ""  # what affects the figure


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, dict[str, Value]]  # by model, then by column
    notes: list[str]


def accuracy_tables(section: Section) -> Iterator[Table]:
    for task, entries in section.by_task.items():
        cells = [cell for entry in entries for cell in entry.cells]
        sizes = _span(f"{end(cell.n for cell in cells):,}" for end in (min, max))
        floors = grouped(sorted(cells, key=lambda cell: cell.length), lambda cell: f"{cell.length:,}")
        chances = {column: Value(f"{100 * max(cell.chance for cell in at):.1f}") for column, at in floors.items()}
        rows = {entry.label: {f"{cell.length:,}": _accuracy(cell) for cell in entry.cells} for entry in entries}
        yield Table(
            f"Exact match (%) on {task} by length, with 95% Wilson intervals",
            list(chances),
            rows | {"chance": chances},
            [f"{section.title}.", f"n = {sizes} in each cell.", *section.caveats],
        )
        yield from metric_tables(section, task)


def metric_tables(section: Section, task: str) -> Iterator[Table]:
    """The task's figures beside exact match, if it has any."""
    entries = section.by_task[task]
    columns = [f"{length:,}" for length in sorted({cell.length for entry in entries for cell in entry.cells})]
    rows: dict[str, dict[str, Value]] = defaultdict(dict)
    for entry in entries:
        for cell in entry.cells:
            figures = [(name, f"{cell.length:,}", value) for name, value in cell.metrics.items()]
            for name, column, value in figures + [(name, "all", value) for name, value in cell.overall.items()]:
                rows[f"{entry.label}: {name.replace('_', ' ')}"][column] = Value(f"{value:.3f}")
    if rows:
        columns += ["all"] * any("all" in row for row in rows.values())
        yield Table(f"Other figures on {task} by length", columns, dict(sorted(rows.items())), [f"{section.title}."])


def summary_table(section: Section, runs: Sequence[Summary]) -> Table:
    rows = {
        label: {
            **{row.task: _horizon(row) for row in own},
            "cost": Value(dollars(total_cost(row.cost_usd for row in own))),
        }
        for label, own in grouped(runs, lambda row: row.label).items()
    }
    title = "The length at which exact match falls to 50%, with 95% intervals"
    return Table(title, [*section.by_task, "cost"], rows, [f"{section.title}.", *section.caveats])


def pair_tables(section: Section) -> Iterator[Table]:
    for (task, first), group in grouped(pairs(section), lambda pair: (pair.task, pair.first)).items():
        columns = {length: f"{length:,}" for length in sorted({pair.length for pair in group if pair.length})}
        rows = {
            second: {columns.get(pair.length or 0, "all"): pair_value(pair) for pair in row}
            for second, row in grouped(group, lambda pair: pair.second).items()
        }
        sizes = _span(f"{end(pair.n for pair in group if pair.length):,}" for end in (min, max))
        yield Table(
            f"The lead of {first} over each model on {task}, by length, in points, with paired 95% intervals",
            [*columns.values(), "all"],
            rows,
            [f"{section.title}.", f"n = {sizes} shared samples at each length.", *section.caveats],
        )


BUILDERS: dict[str, Callable[[Section], Iterable[Table]]] = {
    "cells": accuracy_tables,
    "summary": lambda section: [summary_table(section, summaries(section))],
    "pairs": pair_tables,
}


def _horizon(row: Summary) -> Value:
    remark = _remark(row)
    if not row.n:
        return Value("-", "nothing scored", remark)
    if row.chance >= 0.5:
        return Value("-", f"chance is {row.chance:.0%}", remark)
    if not row.horizon and bool(row.low) != bool(row.high):
        return Value(f"> {row.low:,}" if row.low else f"< {row.high:,}", "", remark)
    if row.low and row.high:
        interval = f"{row.low:,}–{row.high:,}"
    else:
        interval = f"from {row.low:,}" if row.low else f"up to {row.high:,}" if row.high else "no bound"
    return Value(f"{row.horizon:,}" if row.horizon else "unclear", interval, remark)


def pair_value(pair: Pair) -> Value:
    return Value(f"{100 * pair.difference:+.1f}", f"{100 * pair.low:+.1f} to {100 * pair.high:+.1f}")


def _accuracy(cell: Cell) -> Value:
    if cell.accuracy is None or cell.low is None or cell.high is None:
        return Value("-", "", _remark(cell))
    return Value(f"{100 * cell.accuracy:.1f}", f"{100 * cell.low:.1f}–{100 * cell.high:.1f}", _remark(cell))


def _remark(row: Cell | Summary) -> str:
    remarks = [f"{count:,} {status}" for status, count in row.counts.items() if count and status != "ok"]
    # Replies with no answer at all are counted already.
    if row.as_asked is not None and round(row.as_asked * row.n) < row.counts["ok"]:
        remarks.append(f"{min(row.as_asked, 0.99):.0%} as asked")
    return ", ".join(remarks)


def _span(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))
