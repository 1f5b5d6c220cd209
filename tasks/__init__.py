"""The tasks, by name."""

from harness.core import Task, UsageError, snake_case
from harness.registry import Registry
from harness.tasks.cellular import Cellular
from harness.tasks.code_trace import CodeTrace
from harness.tasks.group_word import GroupWord
from harness.tasks.handsup import Handsup
from harness.tasks.hidden_swaps import HiddenSwaps
from harness.tasks.statebench.dataset import Dataset
from harness.tasks.statebench.task import Aperiodic, GeneralFinite, RTrivial, Soluble

LEVELS: tuple[type[Task], ...] = (RTrivial, Aperiodic, Soluble, GeneralFinite)
FAMILIES: tuple[type[Task], ...] = (CodeTrace, HiddenSwaps, Cellular, Handsup, GroupWord)
BUILT_IN: dict[str, type[Task]] = {**{task.name: task for task in LEVELS + FAMILIES}, Dataset.name: Dataset}
TASKS = Registry[type[Task]]("task", "harness.tasks", BUILT_IN)
ALIASES: dict[str, tuple[type[Task], ...]] = {
    "statebench": LEVELS,
    "solvable": (Soluble,),
    "periodic": (GeneralFinite,),
}


def find_tasks(given: str, typed: bool = False) -> tuple[type[Task], ...]:
    """Only a name that the user `typed` may be a `module:Name`, since that runs code."""
    if typed and ":" in given:
        if not (isinstance(kind := TASKS.find(given), type) and issubclass(kind, Task)):
            raise UsageError(f"{given} is not a task. Name a subclass of Family.")
        return (kind,)
    if (name := snake_case(given)) not in ALIASES and name not in TASKS:
        raise UsageError.unknown("task", given, [*TASKS, "statebench"])
    return ALIASES.get(name) or (TASKS[name],)
