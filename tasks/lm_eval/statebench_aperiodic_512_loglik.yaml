task: statebench_aperiodic_512_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: aperiodic, length: 512, mode: loglik}
