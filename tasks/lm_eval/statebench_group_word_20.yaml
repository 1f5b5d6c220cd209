task: statebench_group_word_20
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 20, mode: generate}
