task: statebench_general_finite_8
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 8, mode: generate}
