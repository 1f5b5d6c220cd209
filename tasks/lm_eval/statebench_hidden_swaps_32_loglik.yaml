task: statebench_hidden_swaps_32_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 32, mode: loglik}
