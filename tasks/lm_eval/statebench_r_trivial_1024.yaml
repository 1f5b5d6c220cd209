task: statebench_r_trivial_1024
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 1024, mode: generate}
