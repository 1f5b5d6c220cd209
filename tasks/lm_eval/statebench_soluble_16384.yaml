task: statebench_soluble_16384
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 16384, mode: generate}
