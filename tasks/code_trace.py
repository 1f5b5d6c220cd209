"""Code traces, after Siems et al. (arXiv 2602.14814)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Annotated, Literal

from msgspec import Meta

from harness.core import Gold, Reveals, Style
from harness.tasks.draws import Draws
from harness.tasks.family import Problem, State, Words
from harness.tasks.repl import Move, Repl, Session, read_session
from harness.tasks.statebench.options import is_odd


@dataclass(frozen=True)
class CodeTrace(Repl):
    """A Python session of swaps or permutations, with prints."""

    commands: Annotated[
        Literal["swaps", "permutations"], Meta(description="swaps, or permutations of all the variables")
    ] = "swaps"

    name = "code_trace"

    def make(self, length: int, split: str, draws: Draws, words: Words) -> Problem:
        names, swaps, lines = self.names, self.commands == "swaps", list[str]()
        moves = [self.swap(draws) if swaps else Move(names, tuple(draws.shuffled(names))) for _ in range(length)]
        session, final = self.play(moves, lines, draws, words)
        reveals = session.reveals(_certain(session, [event.value for event in session.prints]))
        # Counting the swaps rules out half of the arrangements, so guesses and options keep to the other half.
        gold = Gold(final, (2 if swaps else 1) / math.factorial(self.variables), reveals=reveals)
        return Problem("\n".join(lines), gold, session.steps())

    def any_state(self, like: State, draws: Draws) -> State:
        order = draws.shuffled(range(len(like)))
        if self.commands == "swaps" and is_odd(order):
            order[0], order[1] = order[1], order[0]
        values = list(like.values())
        return {name: values[place] for name, place in zip(like, order, strict=True)}

    def baselines(self, program: str, like: State) -> Mapping[str, State]:
        session = read_session(program)
        return {"first values": session.first, "last printed values": session.last_shown()}

    def solve(self, prompt: str, slip: float, random: Random, style: Style) -> State:
        return _run(read_session(prompt).misread(slip, random))[0] if ">>> import random" not in prompt else {}

    def foresee(self, prompt: str, slip: float, random: Random) -> Reveals | None:
        if ">>> import random" in prompt:
            return None
        session = read_session(prompt).misread(slip, random)
        return session.reveals(_certain(session, _run(session)[1]))


def _run(session: Session) -> tuple[State, list[str]]:
    """The final state, and what each print should show."""
    state, shown = dict(session.first), []
    for event in session.events:
        if not isinstance(event, Move):
            shown.append(state[event.name])
        else:
            event.apply(state)
    return state, shown


def _certain(session: Session, shown: list[str]) -> list[list[float]]:
    values = session.first.values()
    rows = {value: [float(value == other) for other in values] for value in values}
    return [rows[value] for value in shown]
