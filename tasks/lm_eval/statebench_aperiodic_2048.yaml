task: statebench_aperiodic_2048
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 2048, mode: generate}
