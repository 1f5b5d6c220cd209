"""Solvers that do not track the state. Where one beats chance, a score does not show state tracking.

A solver says which values it thinks each variable may hold, or rates each option. Ties are broken at random.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from harness.tasks.statebench.options import is_odd
from harness.tasks.statebench.trace import ADD, COPY, SET, Statement


class Evidence(NamedTuple):
    """What a model sees. Variable number `variables` is the scratch variable."""

    statements: list[Statement]
    options: list[list[int]]
    variables: int
    values: int


Beliefs = dict[int, set[int]]  # variable → the values that it may hold; a variable left out may hold any


def shortcuts(seen: Evidence, answer: list[int]) -> dict[str, float]:
    if not seen.options:
        return {name: _chance_of_writing(solver(seen), seen, answer) for name, solver in STATE_SOLVERS.items()}
    ratings = {name: solver(seen) for name, solver in OPTION_SOLVERS.items()}
    for name, solver in STATE_SOLVERS.items():
        beliefs = solver(seen)
        ratings[name] = [
            sum(value in beliefs.get(at, ()) for at, value in enumerate(option)) for option in seen.options
        ]
    right = seen.options.index(answer)
    return {name: (rated[right] == max(rated)) / rated.count(max(rated)) for name, rated in ratings.items()}


def _chance_of_writing(beliefs: Beliefs, seen: Evidence, answer: list[int]) -> float:
    """The chance of an exact match. The scratch variable, where it is asked for, is given free."""
    possible = [beliefs.get(variable) or range(seen.values) for variable in range(seen.variables)]
    return math.prod((value in values) / len(values) for value, values in zip(answer, possible, strict=False))


def initial_state(seen: Evidence) -> Beliefs:
    return {target: {value} for operation, target, value in reversed(seen.statements) if operation == SET}


def last_constants(seen: Evidence) -> Beliefs:
    return {target: {value} for operation, target, value in seen.statements if operation == SET}


def last_updates(count: int, seen: Evidence) -> Beliefs:
    """Runs the end of the trace, from nothing."""
    return _run(seen.statements[-count:], {}, seen.values)


def constants_then_last_updates(count: int, seen: Evidence) -> Beliefs:
    """Runs the end of the trace, as if only constants had been written before it."""
    state = {target: value for operation, target, value in seen.statements[:-count] if operation == SET}
    return _run(seen.statements[-count:], state, seen.values)


def last_writes_of_each(count: int, seen: Evidence) -> Beliefs:
    """Runs the last few writes to each variable, from nothing. A copy makes its target unknown."""
    beliefs: Beliefs = {}
    for writes in _last_writes(seen, count):
        beliefs |= _run(writes, {}, seen.values)
    return beliefs


def increments_between_constants(count: int, seen: Evidence) -> Beliefs:
    """Keeps a value only if undoing the variable's last increments, one by one, always lands on a constant."""
    constants = {value for operation, _, value in seen.statements if operation == SET}
    beliefs: Beliefs = {}
    for variable, writes in enumerate(_last_writes(seen, count)):
        possible, added = constants, 0
        for operation, _, amount in reversed(writes):
            if operation != ADD:
                break
            added += amount
            possible = {value for value in possible if (value - added) % seen.values in constants}
        beliefs[variable] = possible
    return beliefs


def _last_writes(seen: Evidence, count: int) -> list[list[Statement]]:
    writes: list[list[Statement]] = [[] for _ in range(seen.variables + 1)]
    for statement in seen.statements:
        writes[statement[1]].append(statement)
    return [statements[-count:] for statements in writes]


def _run(statements: Sequence[Statement], state: dict[int, int], values: int) -> Beliefs:
    for operation, target, operand in statements:
        source = operand if operation == COPY else target
        if operation == SET:
            state[target] = operand
        elif source not in state:
            state.pop(target, None)
        else:
            state[target] = state[source] if operation == COPY else (state[source] + operand) % values
    return {variable: {value} for variable, value in state.items()}


def most_typical_option(seen: Evidence) -> list[int]:
    shared = Counter(fact for option in seen.options for fact in enumerate(option))
    return [sum(shared[fact] for fact in enumerate(option)) for option in seen.options]


def least_typical_option(seen: Evidence) -> list[int]:
    return [-rating for rating in most_typical_option(seen)]


def first_option(seen: Evidence) -> list[int]:
    return [-position for position in range(len(seen.options))]


def last_written_equals_scratch(seen: Evidence) -> list[int]:
    """A swap ends by copying the scratch variable, so the two agree."""
    last = seen.statements[-1][1]
    return [len(option) > seen.variables and option[last] == option[-1] for option in seen.options]


def parity_of_swaps(seen: Evidence) -> list[int]:
    """An option must be as odd an arrangement of the last constants as the number of swaps."""
    start = last_constants(seen)
    homes = {value: variable for variable in range(seen.variables) for value in start[variable]}
    swaps = sum(operation != SET and target != seen.variables for operation, target, _ in seen.statements) // 2
    orders = [[homes.get(value, -1) for value in option[: seen.variables]] for option in seen.options]
    return [sorted(order) == sorted(homes.values()) and is_odd(order) == swaps % 2 for order in orders]


STATE_SOLVERS: dict[str, Callable[[Evidence], Beliefs]] = {
    "initial state": initial_state,
    "last constants": last_constants,
    "last 8 updates": partial(last_updates, 8),
    "last 32 updates": partial(last_updates, 32),
    "last 64 updates": partial(last_updates, 64),
    "constants, then last 32 updates": partial(constants_then_last_updates, 32),
    "last 4 writes of each variable": partial(last_writes_of_each, 4),
    "last 8 writes of each variable": partial(last_writes_of_each, 8),
    "constants and last 8 increments": partial(increments_between_constants, 8),
}

OPTION_SOLVERS: dict[str, Callable[[Evidence], list[int]]] = {
    "most typical option": most_typical_option,
    "least typical option": least_typical_option,
    "first option": first_option,
    "last written equals scratch": last_written_equals_scratch,
    "parity of the swaps": parity_of_swaps,
}
