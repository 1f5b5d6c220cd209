task: statebench_r_trivial_2048_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 2048, mode: loglik}
