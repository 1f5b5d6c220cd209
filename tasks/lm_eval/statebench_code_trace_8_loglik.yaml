task: statebench_code_trace_8_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 8, mode: loglik}
