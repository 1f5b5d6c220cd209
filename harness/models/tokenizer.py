"""Splits text into words, numbers and runs of punctuation, each with the space before it. It knows no task."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

# A run of five or more digits, such as a row of bits, is a token for each digit.
TOKEN = re.compile(r" ?(?:[^\w\s]+|[^\W\d]\w*|(?<!\d)\d{1,4}(?!\d)|\d)|\s")
END, UNKNOWN = 0, 1
THOUGHT_END = "</think>"  # one token, which no text splits into
PIECE = 8192  # characters


class Tokenizer:
    def __init__(self, words: Sequence[str]) -> None:
        self.thinks = THOUGHT_END in words
        self.spellings = ["", "\N{REPLACEMENT CHARACTER}", *words]
        self._ids = {word: id for id, word in enumerate(words, 2)}

    def encode(self, words: Iterable[str]) -> list[int]:
        return list(map(self._ids.get, words, repeat(UNKNOWN)))

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.spellings[id] for id in ids)


def split(text: str) -> list[str]:
    return TOKEN.findall(text)


def opened(prompt: str) -> str:
    """With a space in front, so that the first word is the same token as anywhere else."""
    return f" {prompt}"


def token_at(words: list[str], offsets: Sequence[int]) -> NDArray[np.intp]:
    """Which of an opened prompt's tokens holds each of the prompt's characters."""
    return np.fromiter(map(len, words), int).cumsum().searchsorted(np.add(offsets, len(opened(""))), "right")


def pieces(text: str) -> Iterator[str]:
    """Cuts a text before spaces, where a token always starts."""
    start = 0
    while (end := text.find(" ", start + PIECE)) > 0:
        yield text[start:end]
        start = end
    yield text[start:]
