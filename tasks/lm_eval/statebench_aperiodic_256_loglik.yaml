task: statebench_aperiodic_256_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 256, mode: loglik}
