group: statebench_general_finite
task: [statebench_general_finite_8, statebench_general_finite_32, statebench_general_finite_128, statebench_general_finite_512, statebench_general_finite_2048]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
