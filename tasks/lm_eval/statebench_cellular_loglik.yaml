group: statebench_cellular_loglik
task: [statebench_cellular_1_loglik, statebench_cellular_2_loglik, statebench_cellular_3_loglik, statebench_cellular_4_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
