task: statebench_handsup_2
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 2, mode: generate}
