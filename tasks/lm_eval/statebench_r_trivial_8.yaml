task: statebench_r_trivial_8
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 8, mode: generate}
