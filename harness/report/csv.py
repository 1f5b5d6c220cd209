"""Cells as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import get_args

import msgspec

from harness.core import Status
from harness.report.cells import Cell


def as_csv(cells: Sequence[Cell]) -> str:
    """Each status has a column, and other nested fields are JSON."""
    text = io.StringIO()
    columns = [
        column for field in Cell.__struct_fields__ for column in (get_args(Status) if field == "counts" else [field])
    ]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for cell in cells:
        row = msgspec.structs.asdict(cell) | {str(status): count for status, count in cell.counts.items()}
        writer.writerow(_inert(row[column]) for column in columns)
    return text.getvalue().removesuffix("\n")


def _inert(value: object) -> object:
    if isinstance(value, dict):
        return msgspec.json.encode(value).decode()
    # A spreadsheet would run this as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
