task: statebench_cellular_4_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 4, mode: loglik}
