task: statebench_r_trivial_512
class: !function harness.plugin.task.HarnessTask
problems: {task: r_trivial, length: 512, mode: generate}
