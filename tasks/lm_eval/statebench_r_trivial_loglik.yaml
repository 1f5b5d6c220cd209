group: statebench_r_trivial_loglik
task: [statebench_r_trivial_8_loglik, statebench_r_trivial_32_loglik, statebench_r_trivial_128_loglik, statebench_r_trivial_512_loglik, statebench_r_trivial_2048_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
