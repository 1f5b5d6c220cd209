task: statebench_general_finite_64_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 64, mode: loglik}
