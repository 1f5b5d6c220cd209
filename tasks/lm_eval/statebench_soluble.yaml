group: statebench_soluble
task: [statebench_soluble_8, statebench_soluble_32, statebench_soluble_128, statebench_soluble_512, statebench_soluble_2048]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
