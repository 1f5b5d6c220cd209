task: statebench_hidden_swaps_128
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 128, mode: generate}
