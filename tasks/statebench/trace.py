"""The source trace of swaps and resets, and its twin at each level. Variables and values are numbers here."""

import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from harness.tasks.draws import Draws

SET, COPY, ADD = range(3)
Statement = tuple[int, int, int]  # operation, target, and the value, source or amount

MOST_RESETS = 64
# The share of the swaps that constants are spread over. A late reset lets a solver skip all that came before it.
PUBLISHED_SPAN, STRICT_SPAN = 0.8, 0.2


class Shape(NamedTuple):
    """The options that decide a trace. Variable number `variables` is the scratch variable."""

    published: bool
    variables: int
    values: int
    late: int


class Trace(NamedTuple):
    shape: Shape
    statements: list[Statement]
    targets: list[int]
    written: list[int]  # the value that each statement writes
    first: list[int]  # each variable's first value
    final: list[int]
    opening: int  # how many statements come before the first swap or reset
    constants: list[int]  # where the resets and the late variables' first values are


@lru_cache(maxsize=1)  # The four twins are asked for one after another.
def source_trace(shape: Shape, length: int, key: str) -> Trace:
    draws = Draws(key)
    scratch, present = shape.variables, shape.variables - shape.late
    updates = length - shape.late
    most_resets = max(updates - 3, 0) if shape.published else updates // 8
    resets = min(int((MOST_RESETS + 1) ** draws.random()), most_resets)
    swaps, spare_copies = divmod(updates - resets, 3)
    span = math.ceil((PUBLISHED_SPAN if shape.published else STRICT_SPAN) * swaps)
    arrivals = [(number + 1) * swaps // (2 * shape.late) for number in range(shape.late)]
    pairs = _balanced_pairs(shape, swaps, draws) if shape.published else _uniform_pairs(present, arrivals, swaps, draws)

    # A late variable's first value is set aside from the start, so that no reset takes it.
    state = [*draws.distinct(shape.values, shape.variables), draws.below(shape.values)]
    first = state.copy()
    statements = [(SET, target, state[target]) for target in draws.shuffled([*range(present), scratch])]
    written = [value for _, _, value in statements]
    for source in draws.picks(range(present), spare_copies):
        state[scratch] = state[source]
        statements.append((COPY, scratch, source))
        written.append(state[source])
    opening, constants = len(statements), []

    # A reset goes to the variable with the most swaps to come, then the fewest resets: a swap outweighs any resets.
    priority, swap_weight = [0] * shape.variables, MOST_RESETS + 1
    for x, y in pairs:
        priority[x] += swap_weight
        priority[y] += swap_weight

    done, swap_statements = 0, _swap_statements(scratch)
    events = [(at, "arrival") for at in arrivals] + [(number * span // resets, "reset") for number in range(resets)]
    for at, event in [*sorted(events), (swaps, "end")]:
        for x, y in pairs[done:at]:
            held_x, held_y = state[x], state[y]
            state[scratch] = state[y] = held_x
            state[x] = held_y
            statements += swap_statements[x][y]
            written += held_x, held_y, held_x
            priority[x] -= swap_weight
            priority[y] -= swap_weight
        done = at
        if event == "end":
            break
        if event == "arrival":
            target, value, present = present, first[present], present + 1
        else:
            while (value := draws.below(shape.values)) in state:
                pass
            highest = max(rivals := priority[:present])
            tied = [variable for variable, rank in enumerate(rivals) if rank == highest]
            target = tied[draws.below(len(tied))]
            priority[target] -= 1
        state[target] = value
        constants.append(len(statements))
        statements.append((SET, target, value))
        written.append(value)
    targets = list(map(itemgetter(1), statements))
    return Trace(shape, statements, targets, written, first, state, opening, constants)


@cache
def _swap_statements(scratch: int) -> list[list[tuple[Statement, ...]]]:
    variables = range(scratch)
    return [[((COPY, scratch, x), (COPY, x, y), (COPY, y, scratch)) for y in variables] for x in variables]


@cache
def _ordered_pairs(variables: int) -> list[tuple[int, int]]:
    """Every ordered pair, with the k(k - 1) pairs of the first k variables first."""
    return [pair for high in range(variables) for low in range(high) for pair in ((low, high), (high, low))]


def _uniform_pairs(present: int, arrivals: list[int], swaps: int, draws: Draws) -> list[tuple[int, int]]:
    every_pair = _ordered_pairs(present + len(arrivals))
    pairs: list[tuple[int, int]] = []
    for variables, until in enumerate([*arrivals, swaps], present):
        pairs += draws.picks(every_pair, until - len(pairs), among_first=variables * (variables - 1))
    return pairs


def _balanced_pairs(shape: Shape, swaps: int, draws: Draws) -> list[tuple[int, int]]:
    """Rounds in which each variable is swapped once, so that a swap always takes two of the least swapped."""
    order: list[int] = []
    while len(order) < 2 * swaps:
        turn = draws.shuffled(range(shape.variables))
        # With an odd number of variables, a pair spans two rounds.
        if len(order) % 2 == 0 or turn[0] != order[-1]:
            order += turn
    return list(zip(order[0 : 2 * swaps : 2], order[1 : 2 * swaps : 2], strict=True))


def general_finite(trace: Trace, key: str) -> list[Statement]:
    return trace.statements


def soluble(trace: Trace, key: str) -> list[Statement]:
    # Published increments pass through the copied values, which are few, and so give the final ones away.
    stops = trace.written if trace.shape.published else _scattered(trace, Draws(key, "increments"))
    increments, state, statements = _increments(trace.shape), trace.first.copy(), []
    for target, value in zip(trace.targets, stops, strict=True):
        statements.append(increments[target][value - state[target]])  # A negative index wraps round the cycle.
        state[target] = value
    for position in _constant_positions(trace):
        statements[position] = trace.statements[position]
    return statements


@cache
def _increments(shape: Shape) -> list[list[Statement]]:
    return [[(ADD, target, amount) for amount in range(shape.values)] for target in range(shape.variables + 1)]


def _constant_positions(trace: Trace) -> list[int]:
    return [*range(trace.shape.variables - trace.shape.late + 1), *trace.constants]


def _scattered(trace: Trace, draws: Draws) -> list[int]:
    """Uniform values for the copies to write, except the last write to each variable."""
    stops = draws.picks(list(range(trace.shape.values)), len(trace.written))
    for position in _constant_positions(trace) + _last_writes(trace):
        stops[position] = trace.written[position]
    return stops


def _last_writes(trace: Trace) -> list[int]:
    backwards = trace.targets[::-1]
    return [len(backwards) - 1 - backwards.index(variable) for variable in range(len(trace.final))]


def with_own_ending(trace: Trace, key: str) -> Trace:
    """Counters end on new values, all different. Otherwise the swaps, which the targets spell out, give the answer."""
    constants, written, last_writes = set(_constant_positions(trace)), trace.written.copy(), _last_writes(trace)
    kept = {written[position] for position in last_writes if position in constants}
    fresh = (value for value in Draws(key, "ending").shuffled(range(trace.shape.values)) if value not in kept)
    for position in last_writes:
        if position not in constants:
            written[position] = next(fresh)
    return trace._replace(written=written, final=[written[position] for position in last_writes])


def aperiodic(trace: Trace, key: str) -> list[Statement]:
    return list(zip(repeat(SET), trace.targets, trace.written))


def r_trivial(trace: Trace, key: str) -> list[Statement]:
    repeats = [(SET, target, value) for target, value in enumerate(trace.first)]
    return [repeats[target] for target in trace.targets]


def replay(statements: list[Statement], values: int) -> Iterator[int]:
    """The value that each statement writes."""
    state: dict[int, int] = {}
    for operation, target, operand in statements:
        if operation == ADD:
            operand = (state[target] + operand) % values
        state[target] = value = state[operand] if operation == COPY else operand
        yield value


Level = Callable[[Trace, str], list[Statement]]
