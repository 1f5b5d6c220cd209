task: statebench_code_trace_32
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 32, mode: generate}
