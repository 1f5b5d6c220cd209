group: statebench_loglik
task: [statebench_r_trivial_loglik, statebench_aperiodic_loglik, statebench_soluble_loglik, statebench_general_finite_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
