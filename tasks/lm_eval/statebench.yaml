group: statebench
task: [statebench_r_trivial, statebench_aperiodic, statebench_soluble, statebench_general_finite]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
