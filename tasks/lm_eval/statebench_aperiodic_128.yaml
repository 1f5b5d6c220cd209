task: statebench_aperiodic_128
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 128, mode: generate}
