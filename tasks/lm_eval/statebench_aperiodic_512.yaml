task: statebench_aperiodic_512
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 512, mode: generate}
