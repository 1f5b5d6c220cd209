task: statebench_r_trivial_32
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 32, mode: generate}
