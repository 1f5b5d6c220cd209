task: statebench_aperiodic_256
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 256, mode: generate}
