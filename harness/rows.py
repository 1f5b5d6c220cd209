"""Files of rows: JSON Lines, CSV and Parquet."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import msgspec

from harness.core import UsageError
from harness.disk import replacing, unwritable
from harness.extras import needing_extra

Row = dict[str, Any]

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 50
ROW_GROUP_CHARACTERS = 32_000_000


def read_rows(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Each row's named columns, one row at a time. Names match in any letter case."""
    try:
        if path.suffix.lower() == ".parquet":
            yield from _picked(_parquet(path, [*columns, *optional]), path, columns, optional)
        elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise UsageError(f"{path} is a workbook. Save it as CSV UTF-8.")
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
                yield from _picked(
                    _json_lines(file, path) if is_json else _csv(file, path, columns), path, columns, optional
                )
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from error
    except OSError as error:
        raise UsageError(f"Cannot read {path} ({error.strerror or error}). Check the path.") from error


def write_rows(path: Path, rows: Iterable[Row]) -> int:
    """A failure leaves no half-written file."""
    write = {".jsonl": _write_json_lines, ".parquet": _write_parquet}.get(path.suffix.lower())
    if not write:
        raise UsageError(f"Cannot tell what kind of file {path} is to be. End its name with .jsonl or .parquet.")
    try:
        with replacing(path) as draft:
            return write(draft, rows)
    except OSError as error:
        raise unwritable(path, error, "another path") from error


def _picked(
    rows: Iterable[tuple[str, Row]], path: Path, columns: Sequence[str], optional: Sequence[str]
) -> Iterator[Row]:
    for place, raw in rows:
        row = {_column(name): value for name, value in raw.items()}
        if missing := [column for column in columns if column not in row]:
            raise UsageError(f"{path}, {place} has no {', '.join(missing)}. It has: {', '.join(islice(raw, 12))}.")
        yield {column: row.get(column) for column in (*columns, *optional)}


def _column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _json_lines(file: TextIO, path: Path) -> Iterator[tuple[str, Row]]:
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                yield f"line {number}", {**json.loads(line.lstrip("\ufeff"))}
            except (ValueError, TypeError, RecursionError) as error:
                raise UsageError(
                    f"{path}, line {number} is not a JSON object. Each line must hold one whole object."
                ) from error


def _csv(file: TextIO, path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    # The header is the first line that names the columns, and it shows the separator too.
    headers = (
        (above, separator, header)
        for above, line in enumerate(islice(file, LINES_ABOVE_HEADER), 1)
        for separator in SEPARATORS
        if set(columns)
        <= set(header := [*map(_column, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))])
    )
    if not (found := next(headers, None)):
        raise UsageError(
            f"{path} has no header with the columns {' and '.join(columns)}. Add one, or name the file .jsonl."
        )
    above, separator, header = found
    if repeated := [column for column in columns if header.count(column) > 1]:
        raise UsageError(f"{path} has two columns named {repeated[0]}. Rename one.")
    while not header[-1]:
        header.pop()
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"line {above + reader.line_num}"
            if any(map(str.strip, cells[len(header) :])):
                raise UsageError(
                    f"{path}, {place} has more cells than the header. Put text that holds {separator!r} in quotes."
                )
            if any(map(str.strip, cells)):
                yield place, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {above + reader.line_num} has a stray or unclosed quote ({error}). Mend it."
        ) from error


def _parquet(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    with needing_extra("data", "Parquet files"):
        from pyarrow import ArrowException, parquet
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            present = [name for name in file.schema_arrow.names if _column(name) in columns]
            # One prompt can run to megabytes, so batches are small.
            rows = (row for batch in file.iter_batches(batch_size=16, columns=present) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except ArrowException as error:
        raise UsageError(f"{path} is not a whole Parquet file ({error}). Copy or download it again.") from error


def _write_json_lines(path: Path, rows: Iterable[Row]) -> int:
    with path.open("wb") as file:
        return sum(bool(file.write(msgspec.json.encode(row) + b"\n")) for row in rows)


def _write_parquet(path: Path, rows: Iterable[Row]) -> int:
    with needing_extra("data", "Parquet files"):
        from pyarrow import Table, parquet
    count = 0
    with ExitStack() as cleanup:
        writer = None
        for group in _groups(rows):
            table = Table.from_pylist(group, schema=writer and writer.schema)
            writer = writer or cleanup.enter_context(parquet.ParquetWriter(path, table.schema, compression="zstd"))
            writer.write_table(table)
            count += len(group)
    return count


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    size = 0
    for row in rows:
        group.append(row)
        size += sum(len(value) for value in row.values() if isinstance(value, str))
        if size > ROW_GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group
