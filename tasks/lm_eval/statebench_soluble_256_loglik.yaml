task: statebench_soluble_256_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 256, mode: loglik}
