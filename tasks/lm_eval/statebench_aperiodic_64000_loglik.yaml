task: statebench_aperiodic_64000_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 64000, mode: loglik}
