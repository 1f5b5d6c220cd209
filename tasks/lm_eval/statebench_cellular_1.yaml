task: statebench_cellular_1
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 1, mode: generate}
