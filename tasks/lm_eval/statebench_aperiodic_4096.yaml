task: statebench_aperiodic_4096
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 4096, mode: generate}
