task: statebench_aperiodic_2048_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 2048, mode: loglik}
