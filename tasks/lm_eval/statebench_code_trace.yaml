group: statebench_code_trace
task: [statebench_code_trace_8, statebench_code_trace_32, statebench_code_trace_128, statebench_code_trace_512]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
