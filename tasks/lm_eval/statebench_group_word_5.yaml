task: statebench_group_word_5
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 5, mode: generate}
