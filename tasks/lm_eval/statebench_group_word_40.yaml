task: statebench_group_word_40
class: !function harness.plugin.task.HarnessTask
problems: {task: group_word, length: 40, mode: generate}
