"""The tasks, by name."""

from functools import cache
from importlib.metadata import entry_points

from harness.core import Task, UsageError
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
ALIASES: dict[str, tuple[type[Task], ...]] = {
    "statebench": LEVELS,
    "solvable": (Soluble,),
    "periodic": (GeneralFinite,),
}


@cache
def all_tasks() -> dict[str, type[Task]]:
    """The built-in tasks, and those that other packages declare."""
    declared = (point.load() for point in entry_points(group="harness.tasks"))
    return {**BUILT_IN, **{task.name: task for task in declared}}


def find_tasks(given: str) -> tuple[type[Task], ...]:
    name = given.lower().replace("-", "_")
    if name in ALIASES:
        return ALIASES[name]
    if task := BUILT_IN.get(name) or all_tasks().get(name):
        return (task,)
    raise UsageError.unknown("task", given, [*all_tasks(), "statebench"])
