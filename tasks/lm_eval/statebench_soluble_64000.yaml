task: statebench_soluble_64000
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 64000, mode: generate}
