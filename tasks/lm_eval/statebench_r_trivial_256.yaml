task: statebench_r_trivial_256
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 256, mode: generate}
