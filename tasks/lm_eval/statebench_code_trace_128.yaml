task: statebench_code_trace_128
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 128, mode: generate}
