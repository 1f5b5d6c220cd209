"""Turns a problem's text into the prompt and the right reply, for each mode and kind of model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

from harness.core import Gold, Style


@dataclass(frozen=True)
class Question:
    """The words around a problem."""

    macros: dict[str, Any]  # those of question.jinja
    rules: str
    question: str
    placeholder: str
    closing: str = ""  # leads from the problem to its state, for a model that continues text

    @cached_property
    def _state_answer(self) -> Callable[[tuple[tuple[str, str], ...]], str]:
        # Every sample shows the same blank form, and twins share their answer.
        return lru_cache(maxsize=8)(self.macros["state_answer"])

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
            return program, self._state_answer(tuple(gold.state.items()))
        problem = f"{program}\n\n{self.closing}" if self.closing else program
        if style.mode == "loglik":
            return problem, f" {state}"
        gold.cue = opening
        return f"{problem} {opening}", state.removeprefix(opening)

    def prompt(self, examples: Sequence[tuple[str, str]], problem: str, names: Iterable[str], style: Style) -> str:
        if not style.chat:
            return str(self.macros["completion"](examples, problem))
        form = style.mode == "generate" and self._state_answer(tuple(zip(names, repeat(self.placeholder))))
        return str(self.macros["chat"](self.rules, examples, problem, self.question, form))
