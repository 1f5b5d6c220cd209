task: statebench_handsup_3_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 3, mode: loglik}
