"""Finds what one plain sentence says each variable holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from harness.scoring.clean import plain

Claim = tuple[str, str | None]  # a name, and its value: None if that is hedged or unreadable

# Words that may stand between a name and its value. "not", "was" and "moves" may not.
GLUE = (
    "is|are|be|will|must|should|holds?|holding|has|have|equals?|contains?|stores?|shows?|showing|displays?|reads?"
    "|ends?|ended|finishes|up|becomes?|remains?|stays?|now|still|finally|final|end|last|at|in|on|to|of|as|with|for|the"
    "|a|set|located|painted|colou?red|values?|number|no\\.|magic|room|cell|cube|light|pattern|blink|colou?r|variable"
    "|name|state|key|word|person|status"
)
UNSURE = "or|either|maybe|perhaps|possibly|alternatively|could|might|may|if"
HEDGE = f"{UNSURE}|probably|likely|else|it|and|between|through|vs|not|sure|but|also"
EMOJI = "\u2600-\u27bf\u2b1b\u2b1c\U0001f300-\U0001faff"
UNSURE_WORD = re.compile(rf"\b(?:{UNSURE})\b")
LEAD = "so|thus|therefore|hence|then|while|whereas|we|get|that|i|think"
EARLY_COLUMN = r"\b(?:initial|start|old|before|previous|original)"
VALUE_COLUMNS = (r"\b(?:final|end|new|result|after)", "value|colou?r|room|pattern|number")  # the surest first
SPACED_NAME = re.compile(r"(?<=step) (?=\d{1,2} ?[=:])")
SPACED_BITS = re.compile(r"(?<!\w)(?:[01](?: ?, ?[01]\b){2,}+|[01]++(?: [01]++\b)++)")


class Claims:
    """Reads claims about these names. Values are whole numbers, unless `words` lists them or they are rows of bits."""

    def __init__(self, names: Sequence[str], words: Sequence[str], bits: bool) -> None:
        self.names, self._bits = list(names), bits
        self._names = {plain(name).strip(): name for name in names}
        self._words = {plain(word).strip(): word for word in words}
        if "grey" in self._words:
            self._words.setdefault("gray", self._words["grey"])
        name = rf"(?<![\w']){_any_of(self._names)}(?!\w)"
        number = "[01]{3,}+" if bits else r"-?\d{1,18}+(?:\.0++)?+"
        value = rf"(?<!\w)(?:{_any_of(self._words)}|{number})(?!\w)"
        glue = rf"(?: ?\b(?:{GLUE})(?!\w))"
        self._name, self._value = re.compile(name), re.compile(value)
        self._head = re.compile(
            rf"(?P<name>{name})(?:'s)?(?: ?\([a-z ]{{1,30}}\))?[)\]]?"
            rf"(?:{glue}{{0,4}}(?: ?,{glue}{{1,2}})? ?(?P<symbol>[=:→←|]|- )"
            rf"|(?={glue}{{1,8}} ?#?{value})|(?=,? ?\(?{value} ?(?:[,;.)]|$)))"
            rf"|(?<![\w'])(?!(?:{GLUE})\b|{value})[a-z]\w*+ ?(?P<other>=)"
        )
        self._stated = re.compile(rf"(?:[ (\[<#:{EMOJI}]|\b(?:{GLUE}|probably|likely)(?!\w)){{0,20}}?({value})")
        self._another = re.compile(rf"(?:\W|\b(?:{GLUE}|{HEDGE})\b){{0,20}}?({value})")
        self._remark = re.compile(
            rf"({value}) ?\((?![^()]{{0,200}}\b(?:{UNSURE})\b|{value}\))(?=[^()]{{0,200}}[a-z])[^()]{{0,200}}\)"
        )
        self._bare = re.compile(rf"(?:{name}|{value}|\b(?:{GLUE}|{HEDGE}|{LEAD})\b|'s|\W)*+")
        between = r"(?: ?[,;|] ?(?:and )?| and | )"
        self._name_run = re.compile(rf"{name}(?:{between}{name})++")
        self._value_run = re.compile(rf"(?:\W|\b(?:{GLUE})\b){{0,20}}?({value}(?:{between}{value})*+)")
        exact = "|".join(map(re.escape, words)) or (number if bits else "0|[1-9][0-9]{0,17}")
        form = "[;,] ".join(f"{re.escape(name)} ?= ?({exact})" for name in names)
        self.as_asked = re.compile(rf"\**ANSWER:\** {form}[.;]?\**")

    def of(self, sentence: str, arrows: bool = False) -> list[Claim]:
        """`arrows` accepts `a ← 3`, which is otherwise the problem quoted back."""
        sentence = self._name_run_unzipped(self._remark.sub(r"\1", sentence))
        heads = list(self._head.finditer(sentence))
        claims: list[Claim] = []
        end, value = len(sentence), None
        for head in reversed(heads):
            said = sentence[head.end() : end]
            # In "a = b = 3", a takes the value that follows.
            if said.strip() or "=" not in (head["symbol"], head["other"]):
                value = self._value_in(said)
            if head["name"] and (arrows or head["symbol"] != "←"):
                claims.append((self._names[head["name"]], value))
            end = head.start()
        return claims[::-1]

    def lead_in(self, sentence: str) -> str:
        """The text before the first claim."""
        head = self._head.search(sentence) or self._name_run.search(sentence)
        return sentence[: head.start()] if head else sentence

    def is_bare(self, text: str) -> bool:
        """Whether the text has nothing but names, values and the words that join them."""
        return bool(self._bare.fullmatch(text))

    def in_order(self, sentence: str) -> list[Claim]:
        """A value for every name, with no names given."""
        values = [] if self._name.search(sentence) or not self.is_bare(sentence) else self._values_at(sentence, 0)
        whole = len(values) == len(self.names) == len(self._value.findall(sentence))
        return list(zip(self.names, map(self._canonical, values), strict=True)) if whole else []

    def first_mentions(self, text: str) -> Iterator[tuple[str, str, int]]:
        """Each name with the value that follows it, and where that ends. For text in a format's own words."""
        names = list(self._name.finditer(text))
        for name, end in zip(names, [*map(re.Match.start, names[1:]), len(text)], strict=False):
            start = name.end()
            if (value := self._value.search(text, start, end)) and "←" not in text[start : (stop := value.end())]:
                yield self._names[name[0]], self._canonical(value[0]), stop

    def closed_up(self, text: str) -> str:
        """Takes the spaces and commas out of rows of bits, and the space out of a name such as "step 2"."""
        if not self._bits:
            return text
        text = SPACED_NAME.sub("", text)
        return SPACED_BITS.sub(lambda row: row[0].replace(" ", "").replace(",", ""), text)

    def tables_as_claims(self, text: str) -> str:
        if "|" not in text and "," not in text:
            return text
        lines: list[str] = []
        for is_table, group in groupby(text.split("\n"), self._is_row):
            rows = list(group)
            lines += self._table(rows) if is_table and len(rows) > 1 else rows
        return "\n".join(lines)

    def _is_row(self, line: str) -> bool:
        return "=" not in line and ("|" in line or ("," in line and self.is_bare(line)))

    def _table(self, lines: list[str]) -> list[str]:
        cells = ([cell.strip() for cell in line.strip(" |").split("|" if "|" in line else ",")] for line in lines)
        rows = [row for row in cells if any(map(str.isalnum, "".join(row)))]
        if not rows:
            return lines
        header = [self._cell_name(cell) for cell in rows[0]]
        if sum(map(bool, header)) > 1:
            return ["; ".join(f"{name} = {cell}" for name, cell in zip(header, rows[-1], strict=False) if name)]
        later = [(at, cell) for at, cell in enumerate(rows[0]) if at and not re.search(EARLY_COLUMN, cell)]
        headed = [at for words in VALUE_COLUMNS for at, cell in later if re.search(words, cell)]
        column = headed[0] if headed and not any(header) else -1
        named = [(next(filter(None, map(self._cell_name, row)), ""), row) for row in rows]
        return [f"{name} = {row[column]}" for name, row in named if name and len(row) > max(column, 1)] or lines

    def _cell_name(self, cell: str) -> str:
        names = self._name.findall(cell)
        return names[0] if len(names) == 1 and not self._value.search(cell) and self.is_bare(cell) else ""

    def _name_run_unzipped(self, sentence: str) -> str:
        """Rewrites "(a, b) = (3, 7)" and "a and b are 3 and 7" as separate claims."""
        for run in self._name_run.finditer(sentence):
            names, values = self._name.findall(run[0]), self._values_at(sentence, run.end())
            if len(names) == len(values):
                return sentence[: run.start()] + "; ".join(map(" = ".join, zip(names, values, strict=True)))
        return sentence

    def _values_at(self, sentence: str, start: int) -> list[str]:
        run = self._value_run.match(sentence, start)
        return self._value.findall(run[1]) if run and not self._another.match(sentence, run.end()) else []

    def _value_in(self, said: str) -> str | None:
        # Working, as in "a = 98 + 5 = 3" or "a: 5 → 3", ends on its result.
        clause = re.split(";|,(?! mod)", said, maxsplit=1)[0].rstrip(" =→")
        stated = self._stated.match(said, max(clause.rfind("="), clause.rfind("→")) + 1)
        if not stated or said[stated.end() :].lstrip().startswith(("+", "×", "plus", "minus")):
            return None
        if (unsure := UNSURE_WORD.search(said, stated.end())) and self._value.search(said, unsure.end()):
            return None
        value, another = self._canonical(stated[1]), self._another.match(said, stated.end())
        # A colour may come with its place on the wheel, which is not a second opinion.
        if self._words and another and (stated[1] in self._words) != (another[1] in self._words):
            return self._words.get(stated[1]) or self._words[another[1]]
        return None if another else value

    def _canonical(self, value: str) -> str:
        return self._words.get(value) or (value if self._bits else _whole_number(value))


@lru_cache(maxsize=4096)
def _whole_number(text: str) -> str:
    return str(int(text.partition(".")[0]))


@lru_cache(maxsize=64)
def claims_about(names: tuple[str, ...], words: tuple[str, ...], bits: bool = False) -> Claims:
    return Claims(names, words, bits)


def _any_of(options: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(options, key=len, reverse=True))) or '(?!)'})"
