task: statebench_soluble_2048_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 2048, mode: loglik}
