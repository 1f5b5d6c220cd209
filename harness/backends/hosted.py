"""What the three paid providers have in common."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar, TypeVar

from harness.backends.base import Backend, Model, Request
from harness.backends.faults import Fatal, Fault, broken_transfers, refusal
from harness.backends.prices import listed_window
from harness.backends.secrets import parse_url, public
from harness.core import Reply, UsageError

STREAM_TIMEOUT = 600
T = TypeVar("T")
ErrorParts = tuple[int | None, object, Mapping[str, str]]


class Hosted(Backend):
    settings = frozenset({"effort", "max_output_tokens", "base_url", "timeout", "window"})
    free = False

    home: ClassVar[str]
    url_variable: ClassVar[str]
    efforts: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, model: Model) -> None:
        super().__init__(name, model)
        if model.effort and model.effort not in self.efforts:
            raise UsageError.unknown(f"{self.provider} effort", model.effort, self.efforts)
        self.url = parse_url(model.base_url or os.environ.get(self.url_variable) or self.home)
        self.address = public(self.url)
        if self.address != self.home:
            self.identity["server"] = self.address
        self.window = model.window or listed_window(self.provider, name)

    async def ask(self, request: Request) -> Reply:
        """One call through the SDK."""
        raise NotImplementedError

    def error_parts(self, error: Exception) -> ErrorParts | None:
        """The status, body and headers, if the SDK raised this for an error that the provider sent."""
        raise NotImplementedError

    async def generate(self, request: Request) -> Reply:
        with broken_transfers(self.address):
            try:
                return await self.ask(request)
            except Exception as error:
                if parts := self.error_parts(error):
                    return refusal(*parts)
                raise

    @contextmanager
    def faults(self) -> Iterator[None]:
        """For calls that carry no single prompt, so that no error is a reply."""
        with broken_transfers(self.address):
            try:
                yield
            except Exception as error:
                if parts := self.error_parts(error):
                    raise Fatal(refusal(*parts).detail) from None
                raise


def attempted(read: Callable[[T], Reply], result: T) -> Reply | Fault:
    """One line of a batch's results. A bad one must not cost the lines after it."""
    try:
        with broken_transfers(""):
            return read(result)
    except Fault as fault:
        return fault
