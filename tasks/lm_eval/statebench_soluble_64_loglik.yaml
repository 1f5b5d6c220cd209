task: statebench_soluble_64_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 64, mode: loglik}
