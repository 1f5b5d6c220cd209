task: statebench_group_word_40_loglik
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 40, mode: loglik}
