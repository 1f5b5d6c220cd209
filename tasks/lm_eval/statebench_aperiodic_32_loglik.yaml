task: statebench_aperiodic_32_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 32, mode: loglik}
