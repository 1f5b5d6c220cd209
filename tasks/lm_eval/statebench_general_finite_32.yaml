task: statebench_general_finite_32
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 32, mode: generate}
