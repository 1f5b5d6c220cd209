task: statebench_r_trivial_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 128, mode: loglik}
