task: statebench_group_word_10_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 10, mode: loglik}
