"""Random choices that are the same on every machine and in every version of Python."""

from collections.abc import Iterable, Sequence
from hashlib import shake_128
from math import floor
from random import Random
from struct import unpack
from typing import TypeVar

T = TypeVar("T")


def random_words(count: int, *key: object) -> tuple[int, ...]:
    """Uniform numbers of 32 bits. For many at once, a hash is three times as quick as `Draws`."""
    return unpack(f"<{count}I", shake_128("/".join(map(str, key)).encode()).digest(4 * count))


class Draws:
    """Built on `Random.random` alone: it is the one method whose stream Python promises to keep."""

    def __init__(self, *key: object) -> None:
        # A text seed is hashed, so neighbouring keys give unrelated streams.
        self.random = Random("/".join(map(str, key))).random

    def below(self, bound: int) -> int:
        return floor(self.random() * bound)

    def picks(self, items: Sequence[T], count: int) -> list[T]:
        random, bound = self.random, float(len(items))
        return [items[floor(random() * bound)] for _ in range(count)]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        random = self.random
        return sorted(items, key=lambda _: random())

    def distinct(self, bound: int, count: int) -> list[int]:
        chosen: dict[int, None] = {}
        while len(chosen) < count:
            chosen[self.below(bound)] = None
        return list(chosen)
