task: statebench_hidden_swaps_512_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 512, mode: loglik}
