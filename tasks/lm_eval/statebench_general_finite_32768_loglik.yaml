task: statebench_general_finite_32768_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 32768, mode: loglik}
