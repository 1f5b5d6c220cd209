task: statebench_r_trivial_16_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 16, mode: loglik}
