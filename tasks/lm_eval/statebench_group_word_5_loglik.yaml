task: statebench_group_word_5_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 5, mode: loglik}
