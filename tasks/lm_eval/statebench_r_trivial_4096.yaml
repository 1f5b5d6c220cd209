task: statebench_r_trivial_4096
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 4096, mode: generate}
