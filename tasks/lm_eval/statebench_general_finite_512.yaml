task: statebench_general_finite_512
class: !function harness.plugin.task.HarnessTask
problems: {task: general_finite, length: 512, mode: generate}
