task: statebench_soluble_2048
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 2048, mode: generate}
