"""Solves a problem from its text, for the mocks and the audit."""

from random import Random

from harness.core import Sample
from harness.tasks.statebench.shortcuts import Evidence, shortcuts
from harness.tasks.statebench.trace import ADD, COPY
from harness.tasks.statebench.wording import Wording


def final_state(prompt: str, words: Wording, slip: float, random: Random) -> dict[str, str]:
    """Every variable that the prompt writes, the scratch variable last."""
    size = len(words.values)
    state: dict[int, int] = {}
    for operation, target, operand in words.read_program(prompt.removesuffix(words.state_opening)):
        if slip and target in state and random.random() < slip:
            state[target] = random.randrange(size)
        elif operation == ADD:
            state[target] = (state[target] + operand) % size
        else:
            state[target] = state[operand] if operation == COPY else operand
    return {words.names[variable]: words.values[state[variable]] for variable in sorted(state)}


def shortcut_credits(sample: Sample, words: Wording) -> dict[str, float]:
    if not (statements := words.read_program(sample.program)):
        return {}
    options = [words.read_state(choice) for choice in sample.gold.choices]
    evidence = Evidence(statements, options, len(words.names) - 1, len(words.values))
    return shortcuts(evidence, [words.values.index(value) for value in sample.gold.state.values()])
