group: statebench_handsup_loglik
task: [statebench_handsup_1_loglik, statebench_handsup_2_loglik, statebench_handsup_3_loglik, statebench_handsup_4_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
