task: statebench_cellular_2
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 2, mode: generate}
