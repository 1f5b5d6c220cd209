task: statebench_cellular_4
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 4, mode: generate}
