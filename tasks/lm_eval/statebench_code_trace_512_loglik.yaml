task: statebench_code_trace_512_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: code_trace, length: 512, mode: loglik}
