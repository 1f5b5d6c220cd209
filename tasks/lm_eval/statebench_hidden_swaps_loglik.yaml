group: statebench_hidden_swaps_loglik
task: [statebench_hidden_swaps_8_loglik, statebench_hidden_swaps_32_loglik, statebench_hidden_swaps_128_loglik, statebench_hidden_swaps_512_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
