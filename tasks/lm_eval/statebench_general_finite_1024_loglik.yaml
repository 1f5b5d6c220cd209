task: statebench_general_finite_1024_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 1024, mode: loglik}
