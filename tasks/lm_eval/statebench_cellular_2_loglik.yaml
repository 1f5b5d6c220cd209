task: statebench_cellular_2_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: cellular, length: 2, mode: loglik}
