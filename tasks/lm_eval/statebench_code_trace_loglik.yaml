group: statebench_code_trace_loglik
task: [statebench_code_trace_8_loglik, statebench_code_trace_32_loglik, statebench_code_trace_128_loglik, statebench_code_trace_512_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
