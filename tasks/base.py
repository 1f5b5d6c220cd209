"""The base of every task here: it generates a `Problem`, and the renderer poses it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from msgspec import Meta

from harness.core import Sample, Slot, Style, Task, digest
from harness.tasks.render import Problem, render
from harness.tasks.words import Words, conversation

Shots = Annotated[int, Meta(ge=0, le=64, description="solved examples before the problem, 0 to 64")]
EXAMPLE_LENGTH = 16  # at most
PUBLISHED_CAVEAT = "The published protocol has shortcuts that chance does not allow for. `harness audit` shows them."


class BaseTask(Task):
    """Its hooks are named so that no option is likely to hide one."""

    @abstractmethod
    def wording_for(self, style: Style) -> Words: ...

    @abstractmethod
    def _generate(self, slot: Slot, key: str, style: Style, words: Any) -> Problem:
        """`words` is what `wording_for` gave. Outside generate mode the problem has options, and their chance."""

    def _key(self, slot: Slot) -> str:
        """Seeds a problem. The style and the examples are no part of it."""
        return slot.id

    def _examples(self, slot: Slot, problem: Problem, style: Style) -> Iterable[tuple[Slot, str]]:
        """The slot and key of each."""
        return ()

    def _long_probe(self) -> Slot:
        return self.probe()

    def sample(self, slot: Slot, style: Style) -> Sample:
        (whole,) = self.turns(slot, style._replace(chunk=None) if style.chunk else style)
        return whole

    def turns(self, slot: Slot, style: Style) -> Iterator[Sample]:
        words = self.wording_for(style)
        problem = self._generate(slot, self._key(slot), style, words)
        shots = self._examples(slot, problem, style)
        examples = [(self._generate(shot, key, style, words), shot.length) for shot, key in shots]
        return render(problem, examples, slot, style, words)

    def fingerprint(self, style: Style) -> str:
        # The probe notices a change to the generator, which the templates' text would not.
        probe = self.sample(self._long_probe(), style)
        whole = digest(self.changed_options, self.wording_for(style).hash, probe.prompt, probe.gold.choices)
        if not style.chunk:
            return whole
        messages = [turn.prompt for turn in self.turns(self._long_probe(), style)]
        return digest(whole, style.chunk, style.ask, style.history, conversation().hash, messages)
