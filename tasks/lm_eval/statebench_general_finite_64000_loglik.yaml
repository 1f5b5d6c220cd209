task: statebench_general_finite_64000_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 64000, mode: loglik}
