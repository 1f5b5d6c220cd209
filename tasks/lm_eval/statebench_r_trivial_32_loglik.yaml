task: statebench_r_trivial_32_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 32, mode: loglik}
