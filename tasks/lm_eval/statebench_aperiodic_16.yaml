task: statebench_aperiodic_16
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 16, mode: generate}
