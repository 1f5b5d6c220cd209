"""A task that is one module and one template."""

import inspect
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import ClassVar, cast

from harness.core import TRAINING, Gold, Sample, Slot, Solver, State, Style, UsageError, digest
from harness.prompts import last_edit
from harness.tasks.base import EXAMPLE_LENGTH, BaseTask, Shots
from harness.tasks.draws import Draws
from harness.tasks.ratings import blind_ratings, gathered, share_of_best
from harness.tasks.render import Problem as Problem
from harness.tasks.render import Segment as Segment
from harness.tasks.words import Words


@dataclass(frozen=True)
class Family(BaseTask):
    shots: Shots = 0

    formats: ClassVar[Sequence[str]] = ("plain",)
    wording_options: ClassVar[Sequence[str]] = ("shots",)  # those that change how a problem is shown, not which it is

    @abstractmethod
    def make(self, length: int, split: str, draws: Draws, words: Words) -> Problem:
        """One problem. All its randomness comes from `draws`."""

    def any_state(self, like: State, draws: Draws) -> State:
        """A guess with the same names: a wrong option, or the random mock's answer."""
        raise UsageError(f"Options and guesses need an `any_state` method, which {self.name} lacks. Add one.")

    def wrong_option(self, right: State, draws: Draws) -> State:
        """It may happen to be right, and is then drawn again."""
        return self.any_state(right, draws)

    def baselines(self, program: str, like: State) -> Mapping[str, State]:
        """The answers of solvers that track nothing, for the audit."""
        return {}

    def guesses(self, sample: Sample) -> Mapping[str, State]:
        """For solvers that need more than `baselines` is given."""
        return self.baselines(sample.program, sample.gold.state)

    def ratings(self, sample: Sample) -> Mapping[str, Sequence[float]]:
        """How each of those solvers rates the options: by default, by their likeness to its answer."""
        targets = [Gold(option, 0, bits=sample.gold.bits).target for option in sample.options]
        return {solver: [each.accuracy(guess) for each in targets] for solver, guess in self.guesses(sample).items()}

    def options_for(self, gold: Gold, draws: Draws) -> list[State]:
        """The states to choose between, the right one among them."""
        return draws.shuffled(gathered(gold.state, iter(lambda: self.wrong_option(gold.state, draws), None)))

    @property
    def version(self) -> int:
        return 2 if self.shots else 1

    def check_readable(self, style: Style) -> None:
        def solved(style: Style) -> State:
            return cast(Solver, self).solve(self.sample(self.probe(), style).prompt, 0, Random(0), style)

        super().check_readable(style)
        with suppress(LookupError, ValueError):
            if style.format in self.formats or solved(style) == solved(style._replace(format=self.formats[0])):
                return
        raise UsageError(
            f"The mocks and the audit cannot read {self.name} as {style.format} words it. "
            "Leave out --format, or check the wording with `harness sample`."
        )

    def probe(self) -> Slot:
        return self.slot("probe", 0, min(self.lengths[-1], 32), 0)

    def longest_answer(self, style: Style) -> str:
        return self.sample(self.probe(), style).answer

    def guess(self, like: State, prompt: str, random: Random) -> State:
        return self.any_state(like, Draws(random.random()))

    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        gold = sample.gold
        if not gold.choices:
            guesses = {"random": self.any_state(gold.state, Draws(sample.id)), **self.guesses(sample)}
            return {solver: float(gold.target.accepts(state)) for solver, state in guesses.items()}
        facts = [_facts(option, gold.bits) for option in sample.options]
        ratings = {"random": [0] * len(facts), **blind_ratings(facts), **self.ratings(sample)}
        right = list(map(gold.target.accepts, sample.options))
        return {solver: share_of_best(rated, right) for solver, rated in ratings.items()}

    def _generate(self, slot: Slot, key: str, style: Style, words: Words) -> Problem:
        problem = self._make(slot, key, words)
        gold = problem.gold
        gold.nouns = words.nouns
        if style.mode != "generate":
            given = Draws(key, "options").shuffled(problem.options)
            options = problem.options = given or self.options_for(gold, Draws(problem.program, "options"))
            gold.chance = max(sum(map(gold.target.accepts, options)) / len(options), problem.floor_with_options)
        return problem

    def _examples(self, slot: Slot, problem: Problem, style: Style) -> Iterator[tuple[Slot, str]]:
        """They stand under the problem's rules and question, so they are short only if those do not tell its length."""
        for shot in range(self.shots):
            lengths = min(slot.length, EXAMPLE_LENGTH), slot.length
            short, whole = (
                self.wording_for(style).question(length, tuple(problem.gold.state))[:2] for length in lengths
            )
            yield slot._replace(split=TRAINING, length=lengths[short != whole]), f"{self._key(slot)}/{shot}"

    def wording_for(self, style: Style) -> Words:
        return _loaded_words(self, style.format, last_edit(style.format, self.formats))

    def _key(self, slot: Slot) -> str:
        return f"{self.name}/{self._problem_options}/{slot.split}/{slot.seed}/{slot.length}/{slot.number}"

    @cached_property
    def _problem_options(self) -> str:
        return digest({name: value for name, value in self.changed_options.items() if name not in self.wording_options})

    def _make(self, slot: Slot, key: str, words: Words) -> Problem:
        return self.make(slot.length, slot.split, Draws(key), words)


@lru_cache(maxsize=16)
def _loaded_words(task: Family, format: str, edited: int) -> Words:
    own = [] if format in task.formats else [Path(format)]
    folders = *(path.parent for path in own), Path(inspect.getfile(type(task))).parent
    return Words(format, folders, ("_family.jinja", f"{task.name}.jinja", *(path.name for path in own)), task=task)


def _facts(state: State, bits: bool) -> list[tuple[object, ...]]:
    return [(name, *cell) for name, row in state.items() for cell in enumerate(row)] if bits else list(state.items())
