"""A progress bar in a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from harness.runner.progress import SECONDS_BETWEEN_LINES

log = logging.getLogger(__name__)

Show = Callable[[int, str], None]  # takes how much is done, and a note


@contextmanager
def progress_bar(total: int, unit: str, quiet: bool = False) -> Iterator[Show]:
    columns = BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=quiet or not sys.stderr.isatty())
    task, logged = bar.add_task("", total=total), time.monotonic()

    def show(done: int, note: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, description=note)
        if bar.disable and not quiet and time.monotonic() - logged > SECONDS_BETWEEN_LINES:
            log.info("%d of %d %s. %s", done, total, unit, note)
            logged = time.monotonic()

    with bar:
        yield show
