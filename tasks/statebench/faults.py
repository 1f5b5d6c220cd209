"""Faults to plant in a mock, each of which rewrites the statements that it has read."""

from collections.abc import Callable, Iterator
from random import Random

from harness.core import State, Style
from harness.tasks.statebench.solver import final_state
from harness.tasks.statebench.task import StateBench
from harness.tasks.statebench.trace import ADD, COPY, Statement

SLIPS = (-10, -1, 1, 10)  # one too many or too few, in the units or the tens


def forgetful(statements: list[Statement], memory: float, random: Random) -> Iterator[Statement]:
    """Keeps each variable's first value, and the last `memory` statements."""
    known: set[int] = set()
    for position, statement in enumerate(statements):
        if statement[1] not in known or position >= len(statements) - memory:
            yield statement
        known.add(statement[1])


def copying(statements: list[Statement], rate: float, random: Random) -> Iterator[Statement]:
    """Ends a swap with the value that it has just copied, and not the one that it put by."""
    for position, (operation, target, operand) in enumerate(statements):
        swap = statements[position - 2 : position]
        ends_swap = len(swap) == 2 and swap == [(COPY, operand, swap[1][1]), (COPY, swap[1][1], target)]
        yield operation, target, swap[1][1] if ends_swap and operation == COPY and random.random() < rate else operand


def miscounting(statements: list[Statement], rate: float, random: Random) -> Iterator[Statement]:
    for operation, target, operand in statements:
        yield operation, target, operand + (random.choice(SLIPS) if operation == ADD and random.random() < rate else 0)


FAULTS: dict[str, Callable[[list[Statement], float, Random], Iterator[Statement]]] = {
    fault.__name__: fault for fault in (forgetful, copying, miscounting)
}


def faulty_state(
    task: StateBench, style: Style, start: State, text: str, fault: str, amount: float, random: Random
) -> State:
    words = task.wording_for(style)
    state = final_state(text, words, 0, random, start, lambda statements: FAULTS[fault](statements, amount, random))
    return {name: value for name, value in state.items() if task.shape.published or name != words.names[-1]}
