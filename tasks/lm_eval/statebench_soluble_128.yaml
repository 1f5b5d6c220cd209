task: statebench_soluble_128
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 128, mode: generate}
