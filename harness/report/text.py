"""Plain text that is safe to print, and tables of it."""

import re
from collections.abc import Sequence

WIDTH = 80
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A server's or a file's text must not drive the terminal."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def table(rows: Sequence[Sequence[str]], width: int | None = WIDTH) -> str:
    """The first column holds labels. Columns that do not fit go on in a block below."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        if width and blocks[-1] and widths[0] + sum(widths[at] + 2 for at in [*blocks[-1], column]) > width:
            blocks.append([])
        blocks[-1].append(column)
    return "\n\n".join(
        "\n".join(
            (row[0].ljust(widths[0]) + "".join(row[at].rjust(widths[at] + 2) for at in block)).rstrip()
            for row in rows
            if any(row[at] for at in block)
        )
        for block in blocks
    )


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.095 or not amount else f"${amount:.4f}"
