task: statebench_r_trivial_16384_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 16384, mode: loglik}
