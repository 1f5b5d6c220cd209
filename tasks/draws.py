"""Random choices that are the same on every machine and in every version of Python."""

from collections.abc import Iterable, Sequence
from math import floor
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Draws:
    """Built on `Random.random` alone: it is the one method whose stream Python promises to keep."""

    def __init__(self, *key: object) -> None:
        # A text seed is hashed, so neighbouring keys give unrelated streams.
        self.random = Random("/".join(map(str, key))).random

    def below(self, bound: int) -> int:
        return floor(self.random() * bound)

    def picks(self, items: Sequence[T], count: int, among_first: int | None = None) -> list[T]:
        random, bound = self.random, float(among_first or len(items))
        return [items[floor(random() * bound)] for _ in range(count)]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        random = self.random
        return sorted(items, key=lambda _: random())

    def distinct(self, bound: int, count: int) -> list[int]:
        chosen: dict[int, None] = {}
        while len(chosen) < count:
            chosen[self.below(bound)] = None
        return list(chosen)
