"""A figure from rows that the caller chooses and names."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from harness.api.files import File, destination, save
from harness.core import UsageError
from harness.report import charts
from harness.report.cells import Cell

Row = TypeVar("Row", Cell, Mapping[str, Any])


def save_figure(
    rows: Iterable[Row],
    path: File,
    *,
    label: str | Callable[[Row], str] = "model",
    axis: str = "updates",
    title: str = "",
    overwrite: bool = False,
) -> None:
    """Draw accuracy against length as .svg, .png or .pdf: a panel for each task, and a colour for each label.

    A row is a `Cell`, or a mapping with `task`, `length` and `accuracy`, and any of `low`, `high`, `n`, `chance`,
    `tokens`, `training_length` and `run`. `label` is a field's name, or a function of the row.
    Runs that share a label are never pooled: each has its own line.
    """
    path = destination(path, "figure", overwrite)
    points = [_point(row, label) for row in rows]
    places = Counter((point.series, point.task, point.length, point.run) for point in points)
    for (series, task, length, _), count in places.items():
        if count > 1:
            raise UsageError(
                f"{count} rows have {series} on {task} at length {length}. Give each its own label or run."
            )
    save(path, charts.drawn({title: charts.accuracy_chart(points, axis)}, path.suffix))


def _point(row: Row, label: str | Callable[[Row], str]) -> charts.Point:
    fields = msgspec.structs.asdict(row) if isinstance(row, Cell) else dict(row)
    if isinstance(label, str) and label not in fields:
        raise UsageError.unknown("field", label, list(fields))
    series = str(fields[label] if isinstance(label, str) else label(row)) + " (a mock)" * bool(fields.get("mock"))
    try:
        if fields.keys() >= set(Cell.__struct_fields__):
            return charts.point(msgspec.convert(fields, Cell), series, fields["folder"])
        return msgspec.convert({**fields, "series": series, "run": str(fields.get("run", ""))}, charts.Point)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"Cannot draw a row of {series}: {error}. Give it a task, a length and an accuracy."
        ) from error
