"""One model and its runs, one for each task, for the length of a command."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec

from harness.backends import make_backend
from harness.backends.base import Model, Request, completion_limit
from harness.backends.faults import Fault
from harness.backends.mock import Mock
from harness.core import Record, Run, Sample, Slot, Task, UsageError
from harness.disk import unwritable
from harness.progress import Progress
from harness.runner.budget import Bill, Budget
from harness.runner.gate import Gate
from harness.scoring.score import Score
from harness.store import Stored, Writer, locate
from harness.tasks.problems import Problems

log = logging.getLogger(__name__)

Work = tuple[Task, Slot]
MOST_SAMPLES = 2_000_000


class Session:
    def __init__(self, model: Model, problems: Problems, out: Path, budget: float | None, fresh: bool) -> None:
        self.problems, self._out, self._fresh = problems, out, fresh
        self.backend = make_backend(model)
        self.budget = Budget(self.backend, budget)
        self.concurrency = model.concurrency or self.backend.concurrency
        self.gate = Gate(self.concurrency, self.budget)
        self.progress = Progress("replies")
        self.runs: dict[str, Stored] = {}
        self.writers: dict[str, Writer] = {}
        self.asked: dict[str, list[str]] = {task.name: [] for task in problems.tasks}
        self.reused = self.received = 0
        self.misconfigured = False  # whether the gate closed for something that the user must mend
        self._check_mode()
        if self.budget.price.assumed_from:
            log.warning(
                "%s has no known price, so the budget treats it as %s. Give the real one with --price IN,OUT.",
                *(self.backend.label, self.budget.price.assumed_from),
            )

    @asynccontextmanager
    async def open(self, dry: bool = False) -> AsyncIterator[None]:
        async with AsyncExitStack() as cleanup:
            try:
                await (self.backend.preview if dry else self.backend.connect)(cleanup)
            except Fault as fault:
                raise UsageError(fault.advice) from None
            self._check_mode()
            for task in self.problems.tasks:
                stored = self.runs[task.name] = locate(self._out, self._identify(task), self._fresh)
                stored.manifest.provenance.window = self.backend.window
                stored.manifest.provenance.caveat = task.caveat
                if dry:
                    stored.load()
                else:
                    # Once any task has a reply, a task with none must stay on record as unfinished.
                    writing = stored.writing(keep_empty=lambda: bool(self.reused or self.received))
                    self.writers[task.name] = cleanup.enter_context(writing)
            self._styles = {task.name: self.problems.style(task, self.backend.chat) for task in self.problems.tasks}
            if isinstance(self.backend, Mock):
                self.backend.tasks = [(task, self._styles[task.name]) for task in self.problems.tasks]
                for task, style in self.backend.tasks:
                    task.check_readable(style)
            if not dry:
                cleanup.enter_context(self.progress)
            yield
            if self.misconfigured and not self.received:
                raise UsageError(self.gate.reason)
            if not self.unanswered:
                for stored in self.runs.values():
                    stored.manifest.provenance.unfinished_fresh = False

    def lacking(self, work: Iterable[Work]) -> list[Work]:
        """Takes note of what is asked for, and gives the part that has no usable reply yet."""
        untried: list[Work] = []
        failed: list[Work] = []
        for count, (task, slot) in enumerate(work):
            if count == MOST_SAMPLES:
                raise UsageError(
                    f"One command takes up to {MOST_SAMPLES:,} samples. Ask for fewer samples, lengths or tasks."
                )
            self.asked[task.name].append(slot.id)
            score = self.runs[task.name].scores.get(slot.id)
            self.budget.settle(charged=self.budget.for_stored(score) if score else 0)
            if not score:
                untried.append((task, slot))
            elif score.status == "error" or (
                score.status == "overflow" and (self.backend.window or 0) > (score.window or 0)
            ):
                failed.append((task, slot))
            else:
                self.reused += 1
        # Samples that failed before go last, so that they cannot hold up the others again.
        return untried + failed

    def sample(self, task: Task, slot: Slot) -> Sample:
        return task.sample(slot, self._styles[task.name])

    def request(self, task: Task, sample: Sample) -> Request:
        return Request(sample.prompt, self.runs[task.name].run.max_output_tokens or 0)

    def store(self, task: str, record: Record, bill: Bill) -> bool:
        record.cost_usd, record.charged_usd = bill
        if record.reply.status == "overflow":
            record.reply.window = self.backend.window or record.reply.window
        try:
            self.writers[task].append(record)
        except OSError as error:
            self.gate.close(str(unwritable(self.runs[task].path, error)))
            return False
        self.received += record.reply.status != "error"
        self.progress.done += 1
        self.progress.note = "" if self.budget.is_free else f"${self.budget.spent:.2f} of ${self.budget.cap:g}"
        return True

    def scores(self, task: str) -> list[Score]:
        """Those of the samples asked for in this session. The folder may hold more."""
        stored = self.runs[task].scores
        return [stored[id] for id in self.asked[task] if id in stored]

    @property
    def unanswered(self) -> int:
        answered = sum(score.status != "error" for task in self.runs for score in self.scores(task))
        return sum(map(len, self.asked.values())) - answered

    def _check_mode(self) -> None:
        self.mode = self.problems.style(self.problems.tasks[0], self.backend.chat).mode
        if self.mode not in self.backend.modes:
            raise UsageError(
                f"{self.backend.label} gives no log-probabilities, so it has no {self.mode} mode. Use --mode choice."
            )

    def _identify(self, task: Task) -> Run:
        run, backend = self.problems.run(task, self.backend.chat), self.backend
        limit = backend.model.max_output_tokens
        if run.mode == "loglik" or backend.output_limit is None:
            limit = None
        elif not limit and (run.chat or backend.thinks):
            limit = min(backend.output_limit, task.output_limit or backend.output_limit)
        elif not limit:
            limit = completion_limit(task.longest_answer(self.problems.style(task, chat=False)))
        return msgspec.structs.replace(run, model=backend.label, backend=backend.identity, max_output_tokens=limit)
