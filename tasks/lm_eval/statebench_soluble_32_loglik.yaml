task: statebench_soluble_32_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 32, mode: loglik}
