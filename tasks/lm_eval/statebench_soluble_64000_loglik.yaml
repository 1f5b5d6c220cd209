task: statebench_soluble_64000_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 64000, mode: loglik}
