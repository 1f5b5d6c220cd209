task: statebench_handsup_2_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: handsup, length: 2, mode: loglik}
