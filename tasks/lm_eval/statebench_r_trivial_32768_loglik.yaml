task: statebench_r_trivial_32768_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 32768, mode: loglik}
