task: statebench_group_word_20_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 20, mode: loglik}
