task: statebench_general_finite_4096_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 4096, mode: loglik}
