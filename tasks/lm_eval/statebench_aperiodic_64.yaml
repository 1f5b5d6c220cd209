task: statebench_aperiodic_64
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 64, mode: generate}
