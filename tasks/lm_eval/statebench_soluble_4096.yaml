task: statebench_soluble_4096
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 4096, mode: generate}
