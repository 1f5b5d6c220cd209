"""Rewrites a table as lines of "name = value"."""

import re
from collections.abc import Callable
from itertools import groupby

from harness.scoring.cues import is_final

Shape = Callable[[str], str]  # the kinds of a text's tokens, as in `claims`

FINAL_COLUMN = r"\b(?:final|end|new|result)"


def without_tables(text: str, shape: Shape) -> str:
    if "|" not in text:
        return text
    lines: list[str] = []
    for is_table, group in groupby(text.split("\n"), lambda line: "|" in line):
        block = list(group)
        rows = [_cells(line) for line in block if is_table and any(map(str.isalnum, line))]
        lines += (len(rows) > 1 and (_names_across(rows, shape) or _names_down(rows, shape))) or block
    return "\n".join(lines)


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]


def _is_name(shape: str) -> bool:
    return bool(re.fullmatch("[_w]{0,2}N[_w]{0,2}", shape))


def _names_across(rows: list[list[str]], shape: Shape) -> list[str]:
    """A column for each name. The last row is the latest state."""
    named = [_is_name(shape(cell)) for cell in rows[0]]
    if sum(named) < 2:
        return []
    last = list(zip(named, rows[0], rows[-1], strict=False))
    label = " ".join(cell for is_name, _, cell in last[:1] if not is_name)
    return [f"{label}: " + "; ".join(f"{name} = {cell}" for is_name, name, cell in last if is_name)]


def _names_down(rows: list[list[str]], shape: Shape) -> list[str]:
    """A row for each name. Its value is in the column headed as final, or else in the last that holds only values."""
    named = [(name, row) for row in rows for name in [cell for cell in row[:2] if _is_name(shape(cell))][:1]]
    if not named or any(len(row) != len(rows[0]) for row in rows):
        return []
    header = [""] * len(rows[0]) if named[0][1] is rows[0] else rows[0]

    def rank(column: int) -> tuple[bool, bool, bool, int]:
        only_values = all(re.fullmatch(r"[_w#(]*V[_#()]*", shape(row[column])) for _, row in named)
        return is_final(header[column]), bool(re.search(FINAL_COLUMN, header[column])), only_values, column

    column = max(range(len(header)), key=rank)
    return [f"{header[column]}:", *(f"{name} = {row[column]}" for name, row in named)]
