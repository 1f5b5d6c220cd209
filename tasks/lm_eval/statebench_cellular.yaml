group: statebench_cellular
task: [statebench_cellular_1, statebench_cellular_2, statebench_cellular_3, statebench_cellular_4]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
