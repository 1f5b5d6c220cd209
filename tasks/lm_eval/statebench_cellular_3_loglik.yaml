task: statebench_cellular_3_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 3, mode: loglik}
