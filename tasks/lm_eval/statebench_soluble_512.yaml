task: statebench_soluble_512
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 512, mode: generate}
