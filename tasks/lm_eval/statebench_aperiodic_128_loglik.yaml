task: statebench_aperiodic_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 128, mode: loglik}
