"""A progress bar in a terminal, and a line now and then in a log."""

import asyncio
import logging
import sys
from typing import TYPE_CHECKING

from harness.runner.budget import Budget

if TYPE_CHECKING:
    import rich.progress

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 20


class Progress:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._done = self._total = 0
        self._bar: rich.progress.Progress | None = None
        self._timer: asyncio.TimerHandle | None = None

    def expect(self, count: int) -> None:
        self._total += count
        if count and not self._bar and sys.stderr.isatty():
            from rich import console, progress

            columns = (
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                "{task.description}",
            )
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task("", total=count)
            self._bar.start()
        elif count and not self._bar and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SECONDS_BETWEEN_LINES, self._log)

    def advance(self) -> None:
        self._done += 1
        if self._bar:
            self._bar.update(self._task, completed=self._done, total=self._total, description=self._spent())

    def _log(self) -> None:
        log.info("%d of %d replies. %s", self._done, self._total, self._spent())
        self._timer = asyncio.get_running_loop().call_later(SECONDS_BETWEEN_LINES, self._log)

    def _spent(self) -> str:
        return "" if self._budget.is_free else f"${self._budget.spent:.2f} of ${self._budget.cap:g}"

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._bar:
            self._bar.stop()
