"""The states that a model chooses between in the `choice` and `loglik` modes."""

import math
from collections.abc import Callable

from harness.tasks.draws import Draws
from harness.tasks.question import OPTIONS

State = tuple[int, ...]


def strict_options(answer: State, draws: Draws) -> list[State]:
    """Arrangements of the answer's values, drawn so that any of them is as likely to be the answer as another."""
    count = len(answer)

    def arrangement() -> State:
        order = draws.shuffled(range(count))
        # Counting the swaps gives the answer's parity away, so all options share it, where there are enough that do.
        if count > 3 and is_odd(order):
            order[0], order[1] = order[1], order[0]
        return tuple([answer[position] for position in order])

    return draws.shuffled(_gather([answer], arrangement, min(OPTIONS, math.factorial(count))))


def _gather(options: list[State], draw: Callable[[], State], count: int) -> list[State]:
    while len(options) < count:
        if (option := draw()) not in options:
            options.append(option)
    return options


def is_odd(order: list[int]) -> bool:
    """Whether a permutation of 0, 1, 2, … takes an odd number of swaps."""
    order, odd = order.copy(), False
    for position in range(len(order)):
        while (home := order[position]) != position:
            order[position], order[home] = order[home], home
            odd = not odd
    return odd
