task: statebench_cellular_1_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 1, mode: loglik}
