task: statebench_r_trivial_8_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 8, mode: loglik}
