task: statebench_handsup_4
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 4, mode: generate}
