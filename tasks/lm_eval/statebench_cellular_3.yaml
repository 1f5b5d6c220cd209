task: statebench_cellular_3
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 3, mode: generate}
