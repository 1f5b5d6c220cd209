task: statebench_general_finite_8192_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 8192, mode: loglik}
