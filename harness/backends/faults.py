"""What can go wrong with a request, in terms that are the same for every provider."""

import asyncio
import email.utils
import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import aiohttp

from harness.backends.secrets import redacted
from harness.core import Reply


class Fault(Exception):
    """An attempt that brought no reply. Raised as it is, it fails this sample and is not tried again."""

    next_step = ""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message)[:1000])

    @property
    def advice(self) -> str:
        """The message for a run that this ends."""
        return f"{str(self).rstrip('.')}. {self.next_step}" if self.next_step else str(self)


class Transient(Fault):
    """Another attempt may work."""

    usage: tuple[int, int] | None = None  # input and output tokens, if the provider said

    def __init__(self, message: str, wait: float | None = None, begun: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.may_be_billed = begun or isinstance(self, Broken)


class Unreachable(Transient):
    """No connection was made."""

    next_step = "Check that the server is running, and its address."


class Pushback(Transient):
    """The provider wants fewer requests."""


class Broken(Transient):
    """The request was taken and its reply was lost, so it may be billed."""


class Fatal(Fault):
    """No request will work until the user does something."""


class Invalid(Fault):
    """Turned down for a reason that may lie in this prompt, or in the settings of them all."""

    next_step = "Check the model's name, and flags such as --effort and --max-output-tokens."


class LimitTooHigh(Fault):
    """The prompt fits, but with room for only this many output tokens."""

    next_step = "Run it without --batch, which lowers the output limit to fit."

    def __init__(self, message: str, room: int) -> None:
        super().__init__(message)
        self.room = room


NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|billing_hard_limit|spend_limit_(exceeded|reached)"
    r"|credit balance is too low|billing_error|specified api usage limits|perday"
)
BAD_KEY = re.compile(r"api_key_invalid|api key not valid|api key expired|invalid_api_key|authentication_error")
TOO_LONG = re.compile(
    r"context_length_exceeded|maximum context length|maximum model length|prompt is too long|exceed context limit"
    r"|exceeds the maximum number of tokens allowed|exceeds? the (available |model's )?context|request_too_large"
)
NOT_ALLOWED = re.compile(r"invalid_prompt|content_policy|content_filter|bio_policy|policy_violation|flagged")
BUSY = re.compile(r"rate_limit|ramp_limit|overloaded|resource_exhausted")
WINDOW = re.compile(r"(?:maximum (?:context|model) length (?:is|of)|(?:tokens|\d) >|tokens allowed) \(?(\d+)")
PROMPT_TOKENS = re.compile(r"(?<!at least )\b(\d+)(?: \+ \d+ >| in the messages| input tokens| tokens from the input)")
OUTPUT_CAP = re.compile(r"(?:supports at most|max_tokens: \d+ >|cannot be greater than max_\w+=(?:max_\w+=)?) ?(\d+)")


def refusal(status: int | None, body: object, headers: Mapping[str, str] | None = None) -> Reply:
    """The reply that an error amounts to; or raises its `Fault`. `status` is None for an error within a stream."""
    message = f"HTTP {status}: {_message(body)}" if status else _message(body)
    text = (body if isinstance(body, str) else json.dumps(body, default=str)).lower()
    if status == 402 or NO_CREDIT.search(text):
        raise Fatal(
            f"The account's credit or quota is used up ({message}). Add credit, or wait for the quota to renew."
        )
    if status == 401 or BAD_KEY.search(text):
        raise Fatal(f"The API key was not accepted ({message}). Check the key in the environment or in .env.")
    if status == 429 and "request too large" in text:
        raise Fault(f"This prompt is larger than the account's rate limit ({message}).")
    if status != 429:
        if cap := OUTPUT_CAP.search(text):
            raise LimitTooHigh(message, int(cap[1]))
        if status == 413 or TOO_LONG.search(text):
            return _overflow(message, text)
        if NOT_ALLOWED.search(text) and (status or 0) < 500:
            return Reply("rejected", detail=redacted(message))
    if status in (429, 529) or BUSY.search(text):
        raise Pushback(message, _wait(headers or {}, text), begun=status is None)
    if status is None:
        raise Broken(message)
    if status >= 500 or status in (408, 409, 499):
        raise Transient(message, _wait(headers or {}, text))
    if status in (403, 404, 405) or status < 400:
        raise Fatal(
            f"The server would not serve this model ({message}). Check --model, --base-url and the key's access."
        )
    raise Invalid(message)


@contextmanager
def broken_transfers(address: str) -> Iterator[None]:
    """Every SDK has its own errors for a lost connection or a garbled body, and some let the raw ones through."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        cause: BaseException = error
        while not isinstance(cause, aiohttp.ClientError) and (deeper := cause.__cause__):
            cause = deeper
        if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            raise Unreachable(f"Cannot reach {address} ({getattr(cause, 'os_error', 'timed out')})") from None
        if isinstance(cause, TimeoutError | asyncio.CancelledError):
            raise Broken("The server did not answer in time. If it is only slow, raise --timeout.") from None
        raise Broken(f"The reply was cut off or garbled ({type(cause).__name__}: {cause})") from None


def _overflow(message: str, text: str) -> Reply:
    window, prompt = WINDOW.search(text), PROMPT_TOKENS.search(text)
    if window and prompt and (room := int(window[1]) - int(prompt[1])) > 0:
        raise LimitTooHigh(message, room)
    return Reply("overflow", detail=redacted(message), window=int(window[1]) if window else None)


def _message(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return " ".join(str(body).split())


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    hint = re.search(r'"retrydelay": "(\d+(?:\.\d+)?)s"', text)
    return float(hint[1]) if hint else None
