"""Takes a model's reasoning out of its reply."""

import re
from functools import cache

# What opens reasoning, and what closes it. An opening that any model might write as a plain sentence is left out.
MARKS = (
    ("<think>", "</think>"),  # DeepSeek, Qwen, Olmo, GLM and most others
    ("[THINK]", "[/THINK]"),  # Mistral
    ("<|channel|>analysis", "<|channel|>final"),  # gpt-oss
    ("assistantanalysis", "assistantfinal"),  # gpt-oss, with its special tokens dropped
    ("<|channel>thought", "<channel|>"),  # Gemma
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),  # Kimi K3
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("<mm:think>", "</mm:think>"),  # MiniMax
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    ("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    ("[unused16]", "[unused17]"),  # Pangu
    ("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker
    (None, "Here is my response:"),  # Granite
    (None, "Here's my response:"),
    (None, "[BEGIN FINAL RESPONSE]"),  # Apriel
    ("<thought>", "</thought>"),  # This and the rest are what system prompts ask for.
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
)

_OPENS = {
    spelling: mark is pair[0]
    for pair in MARKS
    for mark in filter(None, pair)
    for spelling in ([mark] if mark[0].isalpha() else [mark, mark.lower(), mark.upper()])
}
# Most replies have no mark, and looking for how one starts is far quicker than a pattern.
_STARTS = sorted({"assistant" if mark.startswith("assistant") else mark[0] for mark in _OPENS})
_BARE_CHANNEL = re.compile(r"\s*+(?=(?:analysis|final)(?![ :a-z]))")


def without_reasoning(reply: str) -> str:
    """Reasoning that never closes runs to the end, and reasoning that never opens runs from the start."""
    if bare := _BARE_CHANNEL.match(reply):  # The special token before gpt-oss's first channel was dropped.
        reply = "<|channel|>" + reply[bare.end() :]
    if not (starts := tuple(filter(reply.__contains__, _STARTS))):
        return reply
    kept: list[str] = []
    start, inside = 0, False
    for mark in _marks(starts).finditer(reply):
        opens = _OPENS[mark[0]]
        if not inside and opens:
            kept.append(reply[start : mark.start()])
        elif not inside:
            kept.clear()
        start, inside = mark.end(), opens
    return "\n".join(kept if inside else [*kept, reply[start:]])


def left_open(text: str) -> str:
    """The mark of the reasoning that a text ends within, or "" if it ends outside any."""
    last = max((mark for mark in _OPENS if mark in text), key=text.rindex, default="")
    return last if _OPENS.get(last) else ""


@cache
def _marks(starts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(mark) for mark in _OPENS if mark.startswith(starts)))
