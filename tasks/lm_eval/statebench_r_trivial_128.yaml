task: statebench_r_trivial_128
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 128, mode: generate}
