"""The one retry policy. The SDKs' own retries are turned off."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from harness.backends.faults import LimitTooHigh, Pushback, Transient

QUICK_ATTEMPTS, SLOW_ATTEMPTS, SLOW_SECONDS = 8, 3, 15
PUSHBACK_ATTEMPTS = 12
LONGEST_WAIT = 300


def retrying(sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> AsyncRetrying:
    pushbacks = 0

    def wait(state: RetryCallState) -> float:
        nonlocal pushbacks
        fault = state.outcome and state.outcome.exception()
        pushbacks += isinstance(fault, Pushback)
        if not isinstance(fault, Transient):
            return 0
        if fault.wait is not None:
            return max(fault.wait, 0)
        backoff = (
            min(0.25 * 2.0**pushbacks, 30)
            if isinstance(fault, Pushback)
            else 0.05 * 2.0 ** (state.attempt_number - pushbacks)
        )
        return backoff * random.uniform(0.75, 1)

    def stop(state: RetryCallState) -> bool:
        failures = state.attempt_number - pushbacks
        # Attempts that fail slowly get fewer tries: each may be billed, and a dead server must show within a minute.
        slow = (state.seconds_since_start or 0) - state.idle_for >= SLOW_SECONDS - 1
        too_many = failures >= (SLOW_ATTEMPTS if slow else QUICK_ATTEMPTS) or pushbacks >= PUSHBACK_ATTEMPTS
        return too_many or state.upcoming_sleep > LONGEST_WAIT

    return AsyncRetrying(
        sleep=sleep, retry=retry_if_exception_type((Transient, LimitTooHigh)), wait=wait, stop=stop, reraise=True
    )
