task: statebench_aperiodic_8192_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 8192, mode: loglik}
