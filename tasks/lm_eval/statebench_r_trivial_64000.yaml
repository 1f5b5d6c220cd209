task: statebench_r_trivial_64000
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 64000, mode: generate}
