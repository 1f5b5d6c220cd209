task: statebench_r_trivial_8192
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 8192, mode: generate}
