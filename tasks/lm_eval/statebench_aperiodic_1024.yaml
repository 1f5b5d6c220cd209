task: statebench_aperiodic_1024
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 1024, mode: generate}
