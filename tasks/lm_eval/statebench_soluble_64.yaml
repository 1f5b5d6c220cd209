task: statebench_soluble_64
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 64, mode: generate}
