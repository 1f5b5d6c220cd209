group: statebench_handsup
task: [statebench_handsup_1, statebench_handsup_2, statebench_handsup_3, statebench_handsup_4]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
