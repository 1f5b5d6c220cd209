task: statebench_soluble_8_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 8, mode: loglik}
