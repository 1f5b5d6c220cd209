group: statebench_r_trivial
task: [statebench_r_trivial_8, statebench_r_trivial_32, statebench_r_trivial_128, statebench_r_trivial_512, statebench_r_trivial_2048]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
