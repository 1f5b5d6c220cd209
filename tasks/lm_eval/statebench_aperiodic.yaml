group: statebench_aperiodic
task: [statebench_aperiodic_8, statebench_aperiodic_32, statebench_aperiodic_128, statebench_aperiodic_512, statebench_aperiodic_2048]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
