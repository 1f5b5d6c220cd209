"""The lm-eval plugin. This module names its tasks, and writes their YAML files."""

from pathlib import Path

from harness import tasks

FOLDER = Path(tasks.__file__).parent / "lm_eval"
LENGTHS = (*(2**power for power in range(3, 16)), 64_000)

TASK = """\
task: {name}
class: !function harness.plugin.task.HarnessTask
problems: {{task: {task}, length: {length}, mode: {mode}}}
"""
GROUP = """\
group: {name}
task: [{members}]
aggregate_metric_list: [{{metric: exact_match, weight_by_size: true}}]
"""


def configs() -> dict[str, str]:
    """By file name. lm-eval finds one task in a file, so there are many; `make generated` writes them."""
    texts = {}
    for mode, suffix in (("generate", ""), ("loglik", "_loglik")):
        for level in (*tasks.LEVELS, *tasks.FAMILIES):
            family = f"statebench_{level.name}"
            for length in LENGTHS if level in tasks.LEVELS else level.lengths:
                name = f"{family}_{length}{suffix}"
                texts[name] = TASK.format(name=name, task=level.name, length=length, mode=mode)
            members = ", ".join(f"{family}_{length}{suffix}" for length in level.lengths)
            texts[family + suffix] = GROUP.format(name=family + suffix, members=members)
        members = ", ".join(f"statebench_{level.name}{suffix}" for level in tasks.LEVELS)
        texts[f"statebench{suffix}"] = GROUP.format(name=f"statebench{suffix}", members=members)
    return {f"{name}.yaml": text for name, text in texts.items()}
