task: statebench_general_finite_64000
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 64000, mode: generate}
