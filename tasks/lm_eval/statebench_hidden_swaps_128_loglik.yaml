task: statebench_hidden_swaps_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 128, mode: loglik}
