task: statebench_soluble_32
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 32, mode: generate}
