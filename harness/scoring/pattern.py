"""A regular expression that is compiled on first use, since most commands read no prose."""

import re
from collections.abc import Callable
from functools import cached_property

Matcher = Callable[..., re.Match[str] | None]


class Pattern:
    def __init__(self, source: str) -> None:
        self._source = source

    @cached_property
    def match(self) -> Matcher:
        return re.compile(self._source).match

    @cached_property
    def search(self) -> Matcher:
        return re.compile(self._source).search
