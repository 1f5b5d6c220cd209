task: statebench_handsup_3
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 3, mode: generate}
