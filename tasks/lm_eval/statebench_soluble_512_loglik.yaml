task: statebench_soluble_512_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: soluble, length: 512, mode: loglik}
