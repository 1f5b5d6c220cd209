task: statebench_general_finite_2048
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 2048, mode: generate}
