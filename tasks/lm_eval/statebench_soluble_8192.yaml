task: statebench_soluble_8192
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 8192, mode: generate}
