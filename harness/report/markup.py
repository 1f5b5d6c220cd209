"""Writes a table for a terminal, in Markdown or in LaTeX. Every word in it stays text."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest

from harness.report.tables import Table, Value
from harness.report.text import one_line, table, wrapped

LONGEST_LABEL = 48  # that leaves a terminal room for figures
LATEX_COLUMNS = 6
SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
LATEX_WORDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # A row must not start with [ or *, which the \\ before it would take. The others would join into ligatures.
    **{character: f"{{{character}}}" for character in "[]*`'-"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
}


def plain(shown: Table) -> str:
    lines = [["model", *shown.columns]]
    notes = list(shown.notes)
    for number, (label, values) in enumerate(_rows(shown), 1):
        if len(label) > LONGEST_LABEL:
            notes.append(f"[{number}] is {label}.")
            label = f"[{number}] {label[: LONGEST_LABEL // 2]}…"
        lines += [[label, *(value.figure for value in values)], *(["", *line] for line in _small_print(values))]
    return "\n\n".join([wrapped(shown.title), table(lines), "\n".join(map(wrapped, notes))])


def markdown(shown: Table) -> str:
    def text(value: Value) -> str:
        beside = "; ".join(filter(None, value[1:]))
        return f"{value.figure} ({beside})" if beside else value.figure

    rows = [["Model", *shown.columns], *([label, *map(text, values)] for label, values in _rows(shown))]
    header, *body = (f"| {' | '.join(map(_markdown_text, row))} |" for row in rows)
    grid = "\n".join([header, "|:--|" + "--:|" * len(shown.columns), *body])
    return "\n\n".join([f"**{_markdown_text(shown.title)}**", grid, _markdown_text(" ".join(shown.notes))])


def latex(shown: Table) -> str:
    """It needs booktabs and graphicx. A float cannot break across pages, so each block of columns is its own."""
    count = len(shown.columns)
    size = math.ceil(count / math.ceil(count / LATEX_COLUMNS))
    blocks = (shown._replace(columns=shown.columns[start : start + size]) for start in range(0, count, size))
    return "\n\n".join("\n".join(_latex_lines(block)) for block in blocks)


FORMS: dict[str, Callable[[Table], str]] = {"text": plain, "markdown": markdown, "latex": latex}


def _rows(shown: Table) -> Iterator[tuple[str, list[Value]]]:
    for label, row in shown.rows.items():
        if any(column in row for column in shown.columns):
            yield label, [row.get(column, Value()) for column in shown.columns]


def _small_print(values: list[Value]) -> list[tuple[str, ...]]:
    """The lines beneath a row's figures."""
    columns = ([*filter(None, [value.interval, *value.remark.split(", ")])] for value in values)
    return list(zip_longest(*columns, fillvalue=""))


def _latex_lines(shown: Table) -> Iterator[str]:
    caption = _latex_text(" ".join([f"{shown.title}.", *shown.notes]))
    yield from [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}\smallskip", SHRUNK_TO_FIT + "{%"]
    yield from [rf"\begin{{tabular}}{{l{'r' * len(shown.columns)}}}", r"\toprule"]
    yield " & ".join(map(_latex_text, ["Model", *shown.columns])) + r" \\"
    for place, (label, values) in enumerate(_rows(shown)):
        lines = [list(map(_latex_text, [label, *(value.figure for value in values)]))]
        lines += [["", *(rf"\scriptsize {_latex_text(text)}" for text in line)] for line in _small_print(values)]
        yield r"\addlinespace[3pt]" if place else r"\midrule"
        yield " \\\\[-2pt]\n".join(map(" & ".join, lines)) + r" \\"
    yield from [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    escaped = re.sub(r"-(?=-)|[^-]", lambda match: LATEX_WORDS.get(match[0], match[0]), one_line(text))
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)
