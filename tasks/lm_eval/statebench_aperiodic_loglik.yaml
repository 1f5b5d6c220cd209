group: statebench_aperiodic_loglik
task: [statebench_aperiodic_8_loglik, statebench_aperiodic_32_loglik, statebench_aperiodic_128_loglik, statebench_aperiodic_512_loglik, statebench_aperiodic_2048_loglik]
aggregate_metric_list: [{metric: exact_match, weight_by_size: true}]
