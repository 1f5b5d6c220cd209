task: statebench_soluble_16
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 16, mode: generate}
