task: statebench_general_finite_2048_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 2048, mode: loglik}
