task: statebench_soluble_32768_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 32768, mode: loglik}
