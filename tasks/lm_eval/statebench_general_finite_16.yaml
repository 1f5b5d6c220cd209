task: statebench_general_finite_16
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 16, mode: generate}
