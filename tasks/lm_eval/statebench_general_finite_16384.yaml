task: statebench_general_finite_16384
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 16384, mode: generate}
