task: statebench_handsup_1
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 1, mode: generate}
