task: statebench_group_word_10
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 10, mode: generate}
