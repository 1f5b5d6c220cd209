task: statebench_hidden_swaps_8_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 8, mode: loglik}
