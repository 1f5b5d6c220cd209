task: statebench_handsup_1_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 1, mode: loglik}
