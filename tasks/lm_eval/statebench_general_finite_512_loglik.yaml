task: statebench_general_finite_512_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 512, mode: loglik}
