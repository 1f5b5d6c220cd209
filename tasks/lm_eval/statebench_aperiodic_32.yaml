task: statebench_aperiodic_32
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 32, mode: generate}
