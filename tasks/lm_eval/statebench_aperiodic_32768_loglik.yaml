task: statebench_aperiodic_32768_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 32768, mode: loglik}
