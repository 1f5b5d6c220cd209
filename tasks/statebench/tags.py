"""How much of a trace its answer depends on."""

from bisect import bisect_right
from itertools import repeat
from operator import length_hint

from harness.core import Tags
from harness.tasks.statebench.trace import ADD, COPY, Statement, Trace


def difficulty(statements: list[Statement], trace: Trace) -> Tags:
    variables = trace.shape.variables
    origins = _origins(statements, variables)
    positions, hops = zip(*origins, strict=True)
    points = _updates_until(len(statements) - 1, trace) + 1
    # Each final value sits in exactly one variable at every point from its constant on.
    reaching = points * variables - sum(map(_updates_until, positions, repeat(trace)))
    return {
        "dependency_length": max(hops),
        "mean_dependency_length": round(sum(hops) / variables, 4),
        "sensitivity_coverage": round(reaching / (points * variables), 4),
    }


def _origins(statements: list[Statement], variables: int) -> list[tuple[int, int]]:
    """For each final value, the position of the constant that it comes from, and the hops from there."""
    origins = []
    hops = [0] * variables + [-1]  # -1 for a variable whose value does not reach the answer
    earlier = reversed(statements)
    for operation, target, operand in earlier:
        if (count := hops[target]) < 0:
            continue
        if operation == ADD:
            hops[target] = count + 1
        elif operation == COPY:
            hops[target] = -1
            hops[operand] = count + 1
        else:
            hops[target] = -1
            origins.append((length_hint(earlier), count))
            if len(origins) == variables:
                break
    return origins


def _updates_until(position: int, trace: Trace) -> int:
    """The number of swaps and resets, up to and including the one that this statement is part of."""
    if position < trace.opening:
        return 0
    constants = bisect_right(trace.constants, position)
    return constants + (position - trace.opening - constants + 3) // 3
