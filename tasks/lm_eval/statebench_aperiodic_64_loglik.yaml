task: statebench_aperiodic_64_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 64, mode: loglik}
