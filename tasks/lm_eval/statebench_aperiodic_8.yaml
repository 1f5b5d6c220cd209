task: statebench_aperiodic_8
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 8, mode: generate}
