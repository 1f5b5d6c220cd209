group: statebench_soluble_loglik
task: [statebench_soluble_8_loglik, statebench_soluble_32_loglik, statebench_soluble_128_loglik, statebench_soluble_512_loglik, statebench_soluble_2048_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
