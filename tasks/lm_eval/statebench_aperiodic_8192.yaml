task: statebench_aperiodic_8192
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 8192, mode: generate}
