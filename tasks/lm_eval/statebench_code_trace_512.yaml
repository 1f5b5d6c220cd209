task: statebench_code_trace_512
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 512, mode: generate}
