"""Reduces a reply to plain lower-case sentences: no reasoning, Markdown, LaTeX, HTML or odd Unicode."""

import html
import re
import unicodedata

_THINKING = r"(?:think|thinking|thought|reasoning|scratchpad|seed:think)"
REASONING_TAG = re.compile(
    rf"(?P<open><{_THINKING}>|\[think\]|<\|begin_of_thought\|>|◁think▷|<\|channel\|>analysis)"
    rf"|</{_THINKING}>|\[/think\]|<\|end_of_thought\|>|◁/think▷|<\|channel\|>final",
    re.IGNORECASE,
)

# Each step is (a character that it needs, pattern, replacement). No pattern scans without bound.
_STEPS = [
    (needs, re.compile(pattern, re.MULTILINE), replacement)
    for needs, pattern, replacement in [
        ("~", r"~~[^~\n]{1,200}~~", " "),
        ("<", r"<(del|s)>[^<]{0,200}</\1>", " "),
        ("<", r"<(?:final[_ ])?answer>", "\nanswer: "),
        ("<", r"</(?:final[_ ])?answer>|</?(?:br|p|li|tr|div|h\d)\b[^<>]{0,200}>|<\|[^<>]{0,40}\|>", "\n"),
        ("<", r"</t[dh]>\s*+(?=<t[dh])", " | "),
        ("<", r"<sub>(\d{1,3})</sub>", r"\1"),
        ("<", r"</?(?:strong|em|code|pre|span|[ou]l|table|t[dh]|thead|tbody|[biu](?=>))\b[^<>]{0,200}>", " "),
        ('"', r',\s*+(?="(?:value|number|colou?r|pattern|room|magic number)")', ", "),
        ('"', r'"(?:reasoning|explanation|steps|notes?)" ?: ?"(?:[^"\\]|\\.){0,20000}+"', "\n"),
        ("`", r"```\w*+", "\n"),
        ("\\", r"\\(?:begin|end)\{[a-z*]{1,20}\}(?:\{[lcr| ]{1,80}\})?|\\\\(?![a-z]{4})(?:\[\w{1,8}\])?", "\n"),
        # A box marks the answer if it holds several values or a letter; around one value it is only decoration.
        (
            "\\",
            r"(?<![=:] )(?<![=:])\\boxed\{(?=[^\n{}]{0,200}[,;]|(?:\\\w{1,8}\{)?\(?§?[a-h]\)?\}(?! ?=))",
            " answer is ",
        ),
        ("\\", r"\\(?:long)?(?:to|rightarrow|mapsto|implies)\b", "→"),
        ("\\", r"\\(?:long)?(?:gets|leftarrow)\b", "←"),
        ("\\", r"\\(?:equiv|coloneqq)\b", "="),
        ("\\", r"\\(?:neq?|approx|[lg]eq?|pm|times|cdot)\b", "≠"),
        ("\\", r"\\(?:text)?color\{\w{1,20}\}", " "),
        ("$", r"\$([a-z])\$(?=\d)", r"\1"),
        ("\\", r"\\[pb]?mod\b", " mod "),
        ("\\", r"\\(?:lor|vee)\b", " or "),
        ("\\", r"\\n(?=\W|[a-z]\w{0,12} ?[=:])", "\n"),
        ("\\", r"\\(?:[a-z]++|[^\n_])", " "),
        ("_", r"(?<=[a-z])\\?_(?:\{(\d{1,3})\}|(\d{1,3}))", r"\1\2"),
        ("*", r"(?<=\d) ?\* ?(?=\d)", "×"),
        ("&", r"&(?= ?=)", " "),
        ("&", r"&", "|"),
        (">", r"-{1,3}>|={1,2}>", "→"),
        ("<", r"<-{1,3}", "←"),
        ("=", r"[?:=]=", "="),
        ("", r"(?:[^\S\n]|[*_`$~\"{}\\]|(?<![a-z])'|'(?!s\b|t\b))++", " "),
        ("", r"^ ?(?:(?:\d{1,3}[.)]|[-+•◦‣·>]|#++) )++", ""),
    ]
]
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) ")
_LOOK_ALIKES = {
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("⇒↦⟶⟹➔➜➡", "→"),
    **dict.fromkeys("⟵⇐", "←"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("≔≡", "="),
    **dict.fromkeys("\u2028\u2029\x85", "\n"),
    **dict.fromkeys("│┃", "|"),
    "、": ",",
    "。": ". ",
    # Normalising would otherwise turn 3² into 32.
    **{power: f"^{power}" for power in "⁰¹²³⁴⁵⁶⁷⁸⁹¼½¾"},
}


def without_reasoning(text: str) -> str:
    if "<" not in text and "[" not in text and "◁" not in text:  # Every tag has one, and this is far quicker.
        return text
    kept: list[str] = []
    start, inside = 0, False
    for tag in REASONING_TAG.finditer(text):
        if tag["open"] and not inside:
            kept.append(text[start : tag.start()])
        elif not tag["open"] and not inside:
            kept.clear()  # The chat template opened the thinking.
        start, inside = tag.end(), bool(tag["open"])
    return "\n".join(kept if inside else [*kept, text[start:]])


def plain(text: str, mark_capitals: bool = False) -> str:
    """`mark_capitals` puts § before each lone capital, to tell the option B from the variable b."""
    text = html.unescape(text).replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate({ord(c): _plain_character(c) for c in set(text)}))
    if mark_capitals:
        text = re.sub(r"(?<![^\W_]|['\\/])(?=[A-H](?![^\W_]|'\w))|(?<=[A-H]/)(?=[A-H]\b)", "§", text)
    text = text.lower()
    for needs, pattern, replacement in _STEPS:
        if needs in text:
            text = pattern.sub(replacement, text)
    return text


def sentences(text: str) -> list[str]:
    """A blank line stays, as an empty sentence."""
    return [sentence.strip() for sentence in _SENTENCE_END.split(text.replace(" \n", "\n"))]


def _plain_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    invisible = unicodedata.category(character) == "Cf" or character == "\ufe0f"
    return "" if invisible else _LOOK_ALIKES.get(character, character)
