task: statebench_r_trivial_256_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 256, mode: loglik}
