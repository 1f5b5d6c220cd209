task: statebench_general_finite_8192
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 8192, mode: generate}
