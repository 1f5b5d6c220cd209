task: statebench_code_trace_32_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 32, mode: loglik}
