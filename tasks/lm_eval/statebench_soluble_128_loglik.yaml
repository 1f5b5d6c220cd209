task: statebench_soluble_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 128, mode: loglik}
