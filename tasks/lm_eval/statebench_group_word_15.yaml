task: statebench_group_word_15
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 15, mode: generate}
