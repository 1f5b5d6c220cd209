task: statebench_soluble_1024
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 1024, mode: generate}
