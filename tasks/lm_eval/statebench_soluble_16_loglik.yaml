task: statebench_soluble_16_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 16, mode: loglik}
