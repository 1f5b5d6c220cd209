task: statebench_soluble_8192_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 8192, mode: loglik}
