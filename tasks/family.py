"""A task that is one module and one template. The module makes a `Problem`, and this poses it in every mode."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import ClassVar

from harness.core import TRAINING, Gold, Reveals, Sample, Slot, Step, Style, Tags, Task, UsageError, digest
from harness.prompts import Templates, last_edit, nouns_in, say, state_opening
from harness.tasks.draws import Draws
from harness.tasks.question import EXAMPLE_LENGTH, Question, Shots, gathered
from harness.tasks.ratings import blind_ratings, share_of_best

State = dict[str, str]

_latest_steps: dict[tuple[str, Style], Iterator[Step]] = {}  # so that training does not make each problem twice


@dataclass
class Problem:
    program: str
    gold: Gold
    steps: Iterable[Step] = ()  # with offsets into the program. They are read once at most.
    tags: Tags = field(default_factory=dict)
    options: Sequence[State] = ()  # the right one among them, where they come with the problem
    floor_with_options: float = 0  # where a solver that tracks nothing beats a guess among them


class Words:
    """The macros of a task's template, each rendered once for the same arguments."""

    def __init__(self, task: "Family", format: str) -> None:
        own = [] if format in task.formats else [Path(format)]
        templates = Templates(*(path.parent for path in own), Path(inspect.getfile(type(task))).parent)
        self._macros = templates.exports("question.jinja")
        self._format, self.parts = format, dict(self._macros)
        for name in ("_family.jinja", f"{task.name}.jinja", *(path.name for path in own)):
            self.parts |= templates.exports(name, task=task)
        self.hash = templates.hash
        self.say: Callable[..., str] = lru_cache(maxsize=1 << 14)(self._say)
        self.question = lru_cache(maxsize=256)(self._question)
        self.nouns = nouns_in(f"{self.say('holds', '0', '0')} {self.parts['placeholder']}")

    def state(self, state: State) -> str:
        return " ".join(self.say("holds", *fact) for fact in state.items())

    def _say(self, macro: str, *arguments: object) -> str:
        return say(self.parts, self._format, macro, *arguments)

    def _question(self, length: int, names: tuple[str, ...]) -> Question:
        rules, question, closing = (self.say(part, length, names) for part in ("rules", "question", "closing"))
        return Question(self._macros, rules, question, self.parts["placeholder"], closing, self.parts["gap"])


@dataclass(frozen=True)
class Family(Task):
    shots: Shots = 0

    formats: ClassVar[Sequence[str]] = ("plain",)
    wording_options: ClassVar[Sequence[str]] = ("shots",)  # those that change how a problem is shown, not which it is

    @abstractmethod
    def make(self, length: int, split: str, draws: Draws, words: Words) -> Problem:
        """One problem. All its randomness comes from `draws`."""

    @abstractmethod
    def any_state(self, like: State, draws: Draws) -> State:
        """A guess with the same names: a wrong option, or the random mock's answer."""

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
        likeness = sample.gold.share_right
        return {
            solver: [sum(likeness(option[name], value) for name, value in guess.items()) for option in sample.options]
            for solver, guess in self.guesses(sample).items()
        }

    def options_for(self, gold: Gold, draws: Draws) -> list[State]:
        """The states to choose between, the right one among them."""
        return draws.shuffled(gathered(gold.state, iter(lambda: self.wrong_option(gold.state, draws), None)))

    @property
    def version(self) -> int:
        return 2 if self.shots else 1

    def sample(self, slot: Slot, style: Style) -> Sample:
        sample, steps = self._with_steps(slot, style)
        _latest_steps.clear()
        _latest_steps[slot.id, style] = steps
        return sample

    def steps(self, slot: Slot, sample: Sample, style: Style) -> list[Step]:
        steps = _latest_steps.pop((slot.id, style), None)
        return list(steps or self._with_steps(slot, style)[1])

    def fingerprint(self, style: Style) -> str:
        # The probe notices a change to the generator, which the templates' text would not.
        probe = self.sample(self.probe(), style)
        return digest(self.changed_options, self._words(style).hash, probe.prompt, probe.gold.choices)

    def check_readable(self, style: Style) -> None:
        def solved(style: Style) -> State:
            return self.solve(self.sample(self.probe(), style).prompt, 0, Random(0), style)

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

    def guess(self, prompt: str, random: Random, style: Style) -> State:
        like = self.solve(prompt, 0, random, style)
        return like and self.any_state(like, Draws(random.random()))

    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        gold = sample.gold
        if not gold.choices:
            guesses = {"random": self.any_state(gold.state, Draws(sample.id)), **self.guesses(sample)}
            return {solver: float(gold.accepts(state)) for solver, state in guesses.items()}
        facts = [_facts(option, gold.bits) for option in sample.options]
        ratings = {"random": [0] * len(facts), **blind_ratings(facts), **self.ratings(sample)}
        right = list(map(gold.accepts, sample.options))
        return {solver: share_of_best(rated, right) for solver, rated in ratings.items()}

    def _with_steps(self, slot: Slot, style: Style) -> tuple[Sample, Iterator[Step]]:
        problem, shown, answer = self._pose(self._key(slot), slot, style)
        gold, names = problem.gold, tuple(problem.gold.state)
        examples = tuple(self._examples(slot, names, style))
        before, after = self._words(style).question(slot.length, names).around(examples, names, style)
        start = len(before)  # The problem as shown starts with its program.
        if style.chat or not gold.reveals:
            gold.reveals = None
        elif start:
            gold.reveals = Reveals(gold.reveals.values, [start + at for at in gold.reveals.offsets], gold.reveals.odds)
        prompt = before + shown + after
        sample = Sample(slot.id, slot.length, prompt, problem.program, answer, gold, problem.tags, problem.options)
        return sample, (Step(start + offset, value) for offset, value in problem.steps)

    def _examples(self, slot: Slot, names: tuple[str, ...], style: Style) -> Iterator[tuple[str, str]]:
        """They stand under the problem's rules and question, so they are short only if those do not tell its length."""
        if not self.shots:
            return
        lengths = min(slot.length, EXAMPLE_LENGTH), slot.length
        short, whole = (
            (asked.rules, asked.question) for asked in (self._words(style).question(n, names) for n in lengths)
        )
        example = slot._replace(split=TRAINING, length=lengths[short != whole])
        yield from (self._pose(f"{self._key(slot)}/{shot}", example, style)[1:] for shot in range(self.shots))

    def _words(self, style: Style) -> Words:
        return _words(self, style.format, last_edit(style.format, self.formats))

    def _key(self, slot: Slot) -> str:
        """Seeds a problem. The format, mode and examples are no part of it."""
        return f"{self.name}/{self._problem_options}/{slot.split}/{slot.seed}/{slot.length}/{slot.number}"

    @cached_property
    def _problem_options(self) -> str:
        return digest({name: value for name, value in self.changed_options.items() if name not in self.wording_options})

    def _make(self, slot: Slot, key: str, words: Words) -> Problem:
        return self.make(slot.length, slot.split, Draws(key), words)

    def _pose(self, key: str, slot: Slot, style: Style) -> tuple[Problem, str, str]:
        words = self._words(style)
        problem = self._make(slot, key, words)
        gold = problem.gold
        gold.nouns = words.nouns
        if style.mode != "generate":
            given = Draws(key, "options").shuffled(problem.options)
            options = problem.options = given or self.options_for(gold, Draws(problem.program, "options"))
            gold.choices, gold.right_choice = list(map(words.state, options)), options.index(gold.state)
            gold.chance = max(sum(map(gold.accepts, options)) / len(options), problem.floor_with_options)
        opening = state_opening(words.say, next(iter(gold.state)))
        question = words.question(slot.length, tuple(gold.state))
        return problem, *question.pose(problem.program, words.state(gold.state), opening, gold, style)


@lru_cache(maxsize=16)
def _words(task: Family, format: str, edited: int) -> Words:
    return Words(task, format)


def _facts(state: State, bits: bool) -> list[tuple[object, ...]]:
    return [(name, *cell) for name, row in state.items() for cell in enumerate(row)] if bits else list(state.items())
