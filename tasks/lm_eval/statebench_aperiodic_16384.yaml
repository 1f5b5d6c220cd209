task: statebench_aperiodic_16384
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 16384, mode: generate}
