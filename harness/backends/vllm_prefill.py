"""Options' log-probabilities from requests that share one prefill, through vLLM's prefix cache."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple

FLAGS = ("--enable-scale-out", "--enable-prompt-tokens-details")  # for the route, and for its count of cached tokens
ROUTE = "/inference/v1/generate"
ROUNDING = 0.5  # nats. It is meant to lie above the rounding of 16 bits, and was not tuned on a GPU.

Post = Callable[[dict[str, Any]], Awaitable[Any]]  # to the route. Its answer is empty on an error.


class Reading(NamedTuple):
    tokens: list[int]
    figures: dict[int, float]  # for each position that the server worked out

    @property
    def cached(self) -> int:
        return min(self.figures, default=1) - 1

    def along(self, tokens: list[int]) -> dict[int, float]:
        """The figures that hold for these tokens too."""
        pairs = enumerate(zip(self.tokens, tokens, strict=False))
        alike = next((at for at, (own, other) in pairs if own != other), len(tokens))
        return {at: figure for at, figure in self.figures.items() if at < alike}


async def is_offered(post: Post, tokens: list[int]) -> bool:
    return _cached_tokens(await post(_request(tokens, "probe"))) is not None


async def options(post: Post, wholes: Sequence[list[int]], start: int) -> list[list[float] | None]:
    """Each option's figures from `start` on, or None where some are missing."""
    salt = uuid.uuid4().hex  # Only requests with one salt share the cache, so a retry is not served from the first try.

    async def read(tokens: list[int]) -> Reading:
        return Reading(tokens, dict(_computed(tokens, await post(_request(tokens, salt)))))

    async def read_last(tokens: list[int]) -> Reading:
        """The server is made to generate the last token, which no cached block can then hide."""
        answer = await post(_request(tokens[:-1], salt, logprobs=0, allowed_token_ids=tokens[-1:]))
        return Reading(tokens, dict([*_computed(tokens[:-1], answer), *_generated(tokens, answer)]))

    # All at once, or other samples would come between them, and push the prompt out of the cache.
    readings, again = await asyncio.gather(*map(read, wholes)), []
    for reading in readings:
        known = _pooled(readings, reading.tokens)
        missing = [at for at in range(start, len(reading.tokens)) if at not in known]
        if len(missing) == 1:  # A cached block ends where two options part.
            again.append(read_last(reading.tokens[: missing[0] + 1]))
        elif missing and not reading.figures:  # Stale memory that reads as NaN fails a request.
            again.append(read(reading.tokens))
    if (cached := [reading for reading in readings if reading.cached]) and not _errors(readings):
        first = min(cached, key=lambda reading: reading.cached)
        again.append(read(first.tokens[: first.cached]))  # Its last block is worked out anew, and can be compared.
    readings += await asyncio.gather(*again)
    # The cache counts only once it is seen to change nothing. A hybrid's might.
    if not max(_errors(readings), default=ROUNDING) < ROUNDING:
        readings = [reading for reading in readings if not reading.cached]
    found = [[figure for at, figure in _pooled(readings, whole).items() if at >= start] for whole in wholes]
    return [own if len(own) == len(whole) - start else None for whole, own in zip(wholes, found, strict=True)]


def _request(tokens: list[int], salt: str, **more: object) -> dict[str, Any]:
    settings = {"max_tokens": 1, "prompt_logprobs": 0, "skip_reading_prefix_cache": False, "detokenize": False}
    return {"token_ids": tokens, "cache_salt": salt, "sampling_params": settings | more}


def _cached_tokens(answer: Any) -> int | None:
    return ((answer.get("usage") or {}).get("prompt_tokens_details") or {}).get("cached_tokens")


def _computed(tokens: list[int], answer: Any) -> Iterator[tuple[int, float]]:
    """Up to the first token after the cached ones, a list holds stale memory, or in some versions nothing at all."""
    entries, cached = answer.get("prompt_logprobs") or [], _cached_tokens(answer)
    if cached is not None and len(entries) in (len(tokens), len(tokens) - cached):
        for position in range(cached + 1, len(tokens)):
            if entry := (entries[position - len(tokens)] or {}).get(str(tokens[position])):
                yield position, float(entry["logprob"])


def _generated(tokens: list[int], answer: Any) -> Iterator[tuple[int, float]]:
    match answer:
        # A server that gives its figures after the mask says 0.
        case {"choices": [{"token_ids": ids, "logprobs": {"content": [{"logprob": figure}]}}]} if figure < 0:
            if ids == tokens[-1:]:
                yield len(tokens) - 1, float(figure)


def _pooled(readings: Sequence[Reading], tokens: list[int]) -> dict[int, float]:
    """Options that start alike lend each other those figures."""
    return {at: figure for reading in readings for at, figure in reading.along(tokens).items()}


def _errors(readings: Sequence[Reading]) -> list[float]:
    """How far each figure that rests on the cache is from the same one worked out without it."""
    plain = [reading for reading in readings if not reading.cached]
    return [
        abs(figure - reading.figures[at])
        for reading in readings
        if reading.cached
        for at, figure in _pooled(plain, reading.tokens).items()
        if at in reading.figures
    ]
