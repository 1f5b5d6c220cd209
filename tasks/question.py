"""Turns a problem's text into the prompt and the right reply, for each mode and kind of model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from harness.core import Gold, Style

Examples = tuple[tuple[str, str], ...]  # each a problem and its answer
Shots = Annotated[int, Meta(ge=0, le=64, description="solved examples before the problem, 0 to 64")]
EXAMPLE_LENGTH = 16  # at most
OPTIONS = 5
MOST_DRAWS = 200  # for the options, since a small problem may have fewer than five
PUBLISHED_CAVEAT = "The published protocol has shortcuts that chance does not allow for. `harness audit` shows them."
HOLE = "\0problem\0"
T = TypeVar("T")


def gathered(answer: T, candidates: Iterable[T]) -> list[T]:
    """The answer, and the first candidates that differ from it and each other."""
    options = [answer]
    for option in islice(candidates, MOST_DRAWS):
        if option not in options:
            options.append(option)
            if len(options) == OPTIONS:
                break
    return options


@dataclass(frozen=True)
class Question:
    """The words around a problem."""

    macros: dict[str, Any]  # those of question.jinja
    rules: str
    question: str
    placeholder: str
    closing: str = ""  # leads from the problem to its state, for a model that continues text
    gap: str = "\n\n"  # before the closing

    @cached_property
    def _answer_form(self) -> Callable[[tuple[str, ...]], str]:
        """The answer with `%s` for each value, since a macro call is slow."""

        @lru_cache(maxsize=16)
        def form(names: tuple[str, ...]) -> str:
            return (
                str(self.macros["state_answer"]([(name, HOLE) for name in names]))
                .replace("%", "%%")
                .replace(HOLE, "%s")
            )

        return form

    def pose(self, program: str, state: str, opening: str, gold: Gold, style: Style) -> tuple[str, str]:
        """The problem as shown, and its answer. A base model is to write `state`, which starts with `opening`."""
        if style.mode == "choice":
            problem = self.macros["lettered"](program, gold.choices)
            answer = self.macros["choice_answer"](gold.right_choice)
            if style.chat:
                return problem, answer
            gold.cue = self.macros["marker"]
            return f"{problem}\n\n{gold.cue}", answer.removeprefix(gold.cue)
        if style.chat:
            return program, self._answer_form(tuple(gold.state)) % tuple(gold.state.values())
        problem = program + self.gap + self.closing if self.closing else program
        if style.mode == "loglik":
            return problem, f" {state}"
        gold.cue = opening
        return f"{problem} {opening}", state.removeprefix(opening)

    def prompt(self, examples: Examples, problem: str, names: Iterable[str], style: Style) -> str:
        before, after = self.around(examples, tuple(names), style)
        return before + problem + after

    @cached_property
    def around(self) -> Callable[[Examples, tuple[str, ...], Style], tuple[str, str]]:
        """The text on either side of the problem. Without examples, it is the same for every sample."""

        @lru_cache(maxsize=8)
        def around(examples: Examples, names: tuple[str, ...], style: Style) -> tuple[str, str]:
            if style.chat:
                form = style.mode == "generate" and self._answer_form(names) % ((self.placeholder,) * len(names))
                text = self.macros["chat"](self.rules, examples, HOLE, self.question, form)
            else:
                text = self.macros["completion"](examples, HOLE)
            before, _, after = str(text).partition(HOLE)
            return before, after

        return around
