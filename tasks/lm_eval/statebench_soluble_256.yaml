task: statebench_soluble_256
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 256, mode: generate}
