task: statebench_r_trivial_64
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 64, mode: generate}
