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
    for reading, known in zip(readings, _pooled(wholes, start, readings), strict=True):
        missing = [at for at in range(start, len(reading.tokens)) if at not in known]
        if len(missing) == 1:  # A cached block ends where two options part.
            again.append(read_last(reading.tokens[: missing[0] + 1]))
        elif missing and not reading.figures:  # Stale memory that reads as NaN fails a request.
            again.append(read(reading.tokens))
    readings += await asyncio.gather(*again)
    pairs = zip(wholes, _pooled(wholes, start, readings), strict=True)
    return [list(known.values()) if len(known) == len(whole) - start else None for whole, known in pairs]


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


def _pooled(wholes: Sequence[list[int]], start: int, readings: Sequence[Reading]) -> list[dict[int, float]]:
    """Options that start alike lend each other those figures."""
    fullest = max(readings, key=lambda reading: len(reading.figures))

    def agrees(reading: Reading) -> bool:
        """A request that read the cache must agree with the one that filled it. A hybrid's might not."""
        both = reading.along(fullest.tokens)
        return all(abs(figure - fullest.figures.get(at, figure)) < ROUNDING for at, figure in both.items())

    sound = list(filter(agrees, readings))
    return [
        {at: figure for reading in sound for at, figure in reading.along(whole).items() if at >= start}
        for whole in wholes
    ]
