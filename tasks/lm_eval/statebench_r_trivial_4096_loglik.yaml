task: statebench_r_trivial_4096_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 4096, mode: loglik}
