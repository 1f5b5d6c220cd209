"""The figures beside exact match, for the tasks whose gold has more than a state."""

import operator
from collections.abc import Iterator
from statistics import fmean

from harness.core import Gold, Reply, Reveals, is_likeliest


def variable_accuracy(gold: Gold, state: dict[str, str]) -> float:
    """In a row of bits, each bit counts as a variable."""
    if gold.odds:
        return float(gold.accepts(state))
    if not gold.bits:
        return len(state.items() & gold.state.items()) / len(gold.state)
    return fmean(_bits_right(gold, state, name) for name in gold.state if name not in gold.aside)


def metrics(gold: Gold, state: dict[str, str], reply: Reply) -> Iterator[tuple[str, float]]:
    if gold.bits:
        yield "bit_accuracy", variable_accuracy(gold, state)
    for name in gold.aside:
        yield f"{name}_accuracy", _bits_right(gold, state, name)
    if gold.odds:
        yield "true_value", sum(gold.odds.get(value, 0) for value in state.values())
    if gold.ceiling is not None:
        yield "ceiling", gold.ceiling
    if gold.reveals and reply.forecasts:
        yield from _foresight(gold.reveals, reply.forecasts)


def _bits_right(gold: Gold, state: dict[str, str], name: str) -> float:
    return gold.share_right(gold.state[name], state.get(name, ""))


def _foresight(reveals: Reveals, forecasts: list[list[float]]) -> Iterator[tuple[str, float]]:
    pairs = list(zip(reveals.odds, forecasts, strict=True))
    yield "reveal_accuracy", fmean(is_likeliest(odds[ours.index(max(ours))], odds) for odds, ours in pairs)
    yield "reveal_distance", fmean(sum(map(abs, map(operator.sub, odds, ours))) / 2 for odds, ours in pairs)
