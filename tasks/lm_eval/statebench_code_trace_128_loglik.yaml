task: statebench_code_trace_128_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 128, mode: loglik}
