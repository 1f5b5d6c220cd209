task: statebench_aperiodic_8_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 8, mode: loglik}
