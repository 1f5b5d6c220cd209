group: statebench_group_word
task: [statebench_group_word_5, statebench_group_word_10, statebench_group_word_15, statebench_group_word_20, statebench_group_word_40]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
