task: statebench_hidden_swaps_512
class: !function harness.plugin.task.HarnessTask
problems: {task: hidden_swaps, length: 512, mode: generate}
