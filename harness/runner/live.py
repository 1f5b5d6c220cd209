"""Sends requests concurrently."""

import asyncio
import logging
import time
from collections import deque

from harness.backends.base import Request
from harness.backends.faults import Fatal, Fault, Invalid, LimitTooHigh, Pushback, Transient, Unreachable
from harness.core import Record, Reply, Sample, Task
from harness.runner.budget import Bill
from harness.runner.gate import Stopped
from harness.runner.retry import FEWEST_ATTEMPTS, LONGEST_WAIT, retrying
from harness.runner.session import Session, Work

log = logging.getLogger(__name__)

MOST_CHARACTERS_HELD = 24_000_000
SILENT_SECONDS = 14  # with no reply to any request, after which a failing one gets fewer attempts
# Failures in a row that put the run in doubt. Those that took no retries cost little, and count for less.
DOUBT, QUICK_FAILURE = 2, 0.1


class Live:
    def __init__(self, session: Session) -> None:
        self.session, self.gate, self.budget = session, session.gate, session.budget
        self._active = self._characters = 0
        self._finished = asyncio.Event()
        self._failures = 0.0  # since the last reply
        self._probed = False
        self._last_fault: Fault | None = None
        self._turned_down: list[tuple[Task, Record, Bill]] = []

    async def send(self, work: list[Work]) -> None:
        queue = deque(work)
        async with asyncio.TaskGroup() as group:
            while queue and not self.gate.reason:
                if self._active and not self._has_room():
                    self._finished.clear()
                    await self._finished.wait()
                elif self._failures >= DOUBT and self._turned_down:
                    await self._test_settings()
                elif next_work := self._take(queue):
                    sample = self.session.sample(*next_work)
                    self._active += 1
                    self._characters += len(sample.prompt)
                    group.create_task(self._answer(next_work[0], sample))
        if self._turned_down and not self.gate.reason:
            await self._test_settings()

    def _has_room(self) -> bool:
        return (
            self._active < self.session.concurrency
            and self._characters < MOST_CHARACTERS_HELD
            and self._failures < DOUBT
        )

    def _take(self, queue: deque[Work]) -> Work | None:
        """After a row of failures, the shortest sample shows whether the server is at fault or only some prompts."""
        if self._failures < DOUBT:
            return queue.popleft()
        if self._probed:
            self.gate.close(f"Stopped, because requests keep failing. The last: {self._last_fault}")
            return None
        self._probed = True
        shortest = min(range(min(len(queue), 1000)), key=lambda at: queue[at][1].length)
        work = queue[shortest]
        del queue[shortest]
        return work

    async def _test_settings(self) -> None:
        """A short problem shows whether it was the prompts that were turned down, or every request."""
        task, record, bill = self._turned_down[-1]
        probe, bills = self.session.sample(task, task.probe()), [bill]
        try:
            await self._ask(self.session.request(task, probe), probe, bills)
        except Fault as fault:
            self._stop(fault)
        except Stopped:
            pass
        else:
            self._failures, self._turned_down[-1] = 0, (task, record, self.budget.total(bills))
            self._store_turned_down()

    def _stop(self, fault: Fault) -> None:
        self.session.misconfigured |= not self.gate.reason
        self.gate.close(fault.advice)

    async def _answer(self, task: Task, sample: Sample) -> None:
        bills: list[Bill] = []
        try:
            reply = await self._ask(self.session.request(task, sample), sample, bills)
            self._failures, self._probed = 0, False
        except (Fault, Stopped) as fault:
            self._note(fault)
            bill = self.budget.total(bills)
            if isinstance(fault, Invalid):
                self._turned_down.append((task, sample.record(Reply("rejected", detail=str(fault))), bill))
            elif bill.charged or not self.gate.reason:
                self.session.store(task.name, sample.record(Reply("error", detail=str(fault))), bill)
        else:
            self.session.store(task.name, sample.record(reply), self.budget.total(bills))
            if reply.status not in ("overflow", "rejected"):
                self._store_turned_down()
        finally:
            self._active -= 1
            self._characters -= len(sample.prompt)
            self._finished.set()

    def _note(self, fault: Fault | Stopped) -> None:
        if isinstance(fault, Fatal):
            self._stop(fault)
        elif isinstance(fault, Transient) and (fault.wait or 0) > LONGEST_WAIT:
            self.gate.close(
                f"The provider asks for a wait of {(fault.wait or 0) / 60:.0f} minutes ({fault}). Go on after that."
            )
        elif isinstance(fault, Fault):
            if not self._last_fault and not isinstance(fault, Invalid):
                log.warning("A sample failed: %s", fault)
            self._last_fault = fault
            self._failures += 1 if isinstance(fault, Transient) else QUICK_FAILURE

    def _store_turned_down(self) -> None:
        """Since the same settings have worked afterwards, it was these prompts that the provider would not take."""
        while self._turned_down:
            task, record, bill = self._turned_down.pop()
            self.session.store(task.name, record, bill)

    async def _ask(self, request: Request, sample: Sample, bills: list[Bill]) -> Reply:
        faults: list[Fault] = []
        started, received = time.monotonic(), self.session.received

        async def attempt() -> Reply:
            nonlocal request
            try:
                return await self._attempt(request, sample, bills)
            except Fault as fault:
                faults.append(fault)
                if isinstance(fault, LimitTooHigh):
                    request = request._replace(limit=min(fault.room, request.limit - 1))
                # A server that has never answered is a wrong address, and not worth waiting for.
                if not self.session.received and sum(isinstance(f, Unreachable) for f in faults) == FEWEST_ATTEMPTS:
                    raise Fatal(fault.advice) from None
                raise

        async def sleep(seconds: float) -> None:
            if isinstance(faults[-1], Pushback):
                self.gate.slow_down(seconds)
            await self.gate.sleep(seconds)

        def seems_down() -> bool:
            return self.session.received == received and time.monotonic() - started > SILENT_SECONDS

        return await retrying(sleep, seems_down)(attempt)

    async def _attempt(self, request: Request, sample: Sample, bills: list[Bill]) -> Reply:
        backend, worst_case = self.session.backend, self.budget.worst_case(request)
        await self.gate.enter(worst_case)
        bill, started = self.budget.nothing, time.monotonic()
        try:
            if self.session.mode == "loglik":
                reply = await backend.loglikelihood(sample.prompt, sample.continuations)
            else:
                reply = await backend.generate(request)
                reply.at_limit = 0 < request.limit <= (reply.output_tokens or 0)
            if (reveals := sample.gold.reveals) and reveals.offsets and reply.status in ("ok", "truncated"):
                forecasts = await backend.forecast(sample.prompt, reveals.offsets, reveals.values)
                reply.forecasts = [[round(probability, 6) for probability in odds] for odds in forecasts]
            bill = self.budget.for_reply(reply, worst_case)
            self.gate.speed_up()
            return reply
        except Transient as fault:
            if fault.may_be_billed:
                bill = self.budget.for_lost_reply(fault, request, time.monotonic() - started)
            raise
        finally:
            bills.append(bill)
            self.gate.leave(worst_case, bill.charged)
