task: statebench_soluble_1024_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 1024, mode: loglik}
