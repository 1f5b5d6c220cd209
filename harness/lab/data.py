"""Training batches, made on the fly by the code that makes evaluation problems."""

from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from harness.core import Sample, Slot, Step, Style, Task
from harness.models.saved import TrainedOn
from harness.models.tokenizer import END, TOKEN, UNKNOWN, Tokenizer, opened, split, token_at
from harness.tasks.draws import Draws

SPLIT = "train"
NO_LABEL = -1
ANY_LENGTH_SHARE = 0.2  # of the steps, so that short problems are not forgotten
QUIET_TOKENS = 200_000  # with no new word, before the vocabulary counts as whole


class Batch(NamedTuple):
    tokens: Tensor  # [rows, time]
    positions: Tensor  # of the labels, in the flattened tokens
    labels: Tensor
    in_answer: Tensor  # 1 or 0 for each label


def step_word(step: Step) -> str:
    """Only a result that is one token can be a label."""
    return f" {step.value}"


def vocabulary(task: Task, style: Style, problems: TrainedOn, with_steps: bool) -> list[str]:
    """The words of the task's problems. It does not depend on the seed."""
    words: set[str] = set()
    draws, quiet = Draws("vocabulary"), 0
    for number in count():
        slot = task.slot("vocabulary", 0, _any_length(draws, problems.shortest, problems.longest), number)
        sample = task.sample(slot, style)
        seen = split(opened(sample.prompt)) + split(sample.answer)
        if with_steps:
            seen += filter(TOKEN.fullmatch, map(step_word, task.steps(slot, sample, style)))
        quiet = quiet + len(seen) if words.issuperset(seen) else 0
        words.update(seen)
        if quiet > QUIET_TOKENS:
            break
    return sorted(words)


class Batches(Dataset[Batch]):
    """A batch is a function of the step and the curriculum's length alone, so a resumed run sees the same ones."""

    def __init__(
        self, task: Task, style: Style, problems: TrainedOn, words: list[str], supervision: str, tokens: int
    ) -> None:
        self.task, self.style, self.problems, self.tokenizer = task, style, problems, Tokenizer(words)
        self.supervision, self.tokens = supervision, tokens

    def __getitem__(self, key: tuple[int, int]) -> Batch:
        step, reach = key
        seed, shortest = self.problems.seed, self.problems.shortest
        draws, low = Draws("length", seed, step), max(shortest, reach // 2)
        any_length = draws.random() < ANY_LENGTH_SHARE
        length = _any_length(draws, shortest, reach) if any_length else low + draws.below(reach - low + 1)
        slots = (self.task.slot(SPLIT, seed, length, number) for number in count(step * self.tokens))
        made = (self._row(slot, self.task.sample(slot, self.style)) for slot in slots)
        rows = [next(made)]
        rows += islice(made, max(round(self.tokens / _rounded_up(rows[0].shape[1])) - 1, 0))
        padding = np.array([END, NO_LABEL, False])[:, None, None]
        table = np.full((3, len(rows), _rounded_up(max(row.shape[1] for row in rows))), padding)
        for number, row in enumerate(rows):
            table[:, number, : row.shape[1]] = row
        _, labels, in_answer = table.reshape(3, -1)
        positions = np.flatnonzero((labels != NO_LABEL) & (labels != UNKNOWN))
        labelled = np.full((3, _rounded_up(len(positions))), padding[..., 0])
        labelled[:, : len(positions)] = positions, labels[positions], in_answer[positions]
        return Batch(torch.from_numpy(table[0]), *torch.from_numpy(labelled))

    def _row(self, slot: Slot, sample: Sample) -> np.ndarray:
        """For each position: its token, its label, and whether that label is part of the answer."""
        prompt = split(opened(sample.prompt))
        tokens = np.array([*self.tokenizer.encode(prompt + split(sample.answer)), END])
        row = np.stack([tokens[:-1], tokens[1:], np.arange(1, len(tokens)) >= len(prompt)])
        if self.supervision != "tokens":
            row[1, : len(prompt) - 1] = NO_LABEL
        if self.supervision == "steps" and (steps := self.task.steps(slot, sample, self.style)):
            places = token_at(prompt, [step.offset - 1 for step in steps])
            before_answer = places < len(prompt) - 1
            row[1, places[before_answer]] = np.array(self.tokenizer.encode(map(step_word, steps)))[before_answer]
        return row


def _any_length(draws: Draws, shortest: int, longest: int) -> int:
    """Uniform in the logarithm."""
    return int(shortest * ((longest + 1) / shortest) ** draws.random())


def _rounded_up(size: int) -> int:
    """To one of eight sizes for each doubling. torch compiles a matrix product anew for each shape that it meets."""
    unit = 1 << max(size.bit_length() - 4, 0)
    return -(-size // unit) * unit
