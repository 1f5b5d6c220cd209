group: statebench_group_word_loglik
task: [statebench_group_word_5_loglik, statebench_group_word_10_loglik, statebench_group_word_15_loglik, statebench_group_word_20_loglik, statebench_group_word_40_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
