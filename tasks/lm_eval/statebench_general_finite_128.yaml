task: statebench_general_finite_128
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 128, mode: generate}
