task: statebench_handsup_4_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 4, mode: loglik}
