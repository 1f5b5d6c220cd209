task: statebench_aperiodic_4096_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 4096, mode: loglik}
