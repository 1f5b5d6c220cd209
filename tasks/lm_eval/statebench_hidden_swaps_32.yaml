task: statebench_hidden_swaps_32
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 32, mode: generate}
