task: statebench_general_finite_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 128, mode: loglik}
