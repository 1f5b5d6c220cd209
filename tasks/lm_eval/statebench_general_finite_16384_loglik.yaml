task: statebench_general_finite_16384_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 16384, mode: loglik}
