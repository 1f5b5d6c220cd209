task: statebench_soluble_8
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 8, mode: generate}
