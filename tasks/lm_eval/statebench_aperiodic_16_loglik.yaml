task: statebench_aperiodic_16_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 16, mode: loglik}
