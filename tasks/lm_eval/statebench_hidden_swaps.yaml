group: statebench_hidden_swaps
task: [statebench_hidden_swaps_8, statebench_hidden_swaps_32, statebench_hidden_swaps_128, statebench_hidden_swaps_512]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
