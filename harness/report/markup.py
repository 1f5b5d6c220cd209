"""Writes a table for a terminal, in Markdown or in LaTeX. Every word in it stays text."""

import re
from collections.abc import Callable, Iterator

from harness.report.tables import Table, Value
from harness.report.text import one_line, table, wrapped

LATEX_COLUMNS = 5  # as many as fit a page beside a model's name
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
    for label, values in _rows(shown):
        remarks = [value.remark.split(", ") for value in values]
        lines += [[label, *(value.figure for value in values)], ["", *(value.interval for value in values)]]
        for depth in range(max(map(len, remarks))):
            lines.append(["", *("".join(remark[depth : depth + 1]) for remark in remarks)])
    return "\n\n".join([wrapped(shown.title), table(lines), "\n".join(map(wrapped, shown.notes))])


def markdown(shown: Table) -> str:
    def text(value: Value) -> str:
        beside = "; ".join(filter(None, value[1:]))
        return f"{value.figure} ({beside})" if beside else value.figure

    rows = [["Model", *shown.columns], *([label, *map(text, values)] for label, values in _rows(shown))]
    header, *body = (f"| {' | '.join(map(_markdown_text, row))} |" for row in rows)
    grid = "\n".join([header, "|:--|" + "--:|" * len(shown.columns), *body])
    return "\n\n".join([f"**{_markdown_text(shown.title)}**", grid, _markdown_text(" ".join(shown.notes))])


def latex(shown: Table) -> str:
    """It needs the booktabs package."""
    caption = _latex_text(" ".join([f"{shown.title}.", *shown.notes]))
    blocks = [
        "\n".join(_tabular(shown._replace(columns=shown.columns[start : start + LATEX_COLUMNS])))
        for start in range(0, len(shown.columns), LATEX_COLUMNS)
    ]
    # A float cannot break across pages, so each block of columns is a table of its own.
    return "\n\n".join(
        f"\\begin{{table}}\n\\centering\\small\n\\caption{{{caption}}}\n{block}\n\\end{{table}}" for block in blocks
    )


FORMS: dict[str, Callable[[Table], str]] = {"text": plain, "markdown": markdown, "latex": latex}


def _rows(shown: Table) -> Iterator[tuple[str, list[Value]]]:
    for label, row in shown.rows.items():
        if any(column in row for column in shown.columns):
            yield label, [row.get(column, Value()) for column in shown.columns]


def _tabular(shown: Table) -> Iterator[str]:
    def small(text: str) -> str:
        return rf"{{\scriptsize {_latex_text(text)}}}" if text else ""

    yield rf"\begin{{tabular}}{{l{'r' * len(shown.columns)}}}" + "\n\\toprule"
    yield " & ".join(map(_latex_text, ["Model", *shown.columns])) + " \\\\\n\\midrule"
    for label, values in _rows(shown):
        figures, intervals, remarks = zip(*values, strict=True)
        yield " & ".join(map(_latex_text, [label, *figures])) + r" \\"
        yield from (" & ".join(["", *map(small, line)]) + r" \\[-1pt]" for line in (intervals, remarks) if any(line))
    yield "\\bottomrule\n\\end{tabular}"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    escaped = re.sub(r"-(?=-)|[^-]", lambda match: LATEX_WORDS.get(match[0], match[0]), one_line(text))
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)
