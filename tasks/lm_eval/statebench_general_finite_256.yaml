task: statebench_general_finite_256
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 256, mode: generate}
