"""Reads a reply: takes out its reasoning, tries the extractors in order, and heeds what follows the answer."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from harness.scoring import cues
from harness.scoring.claims import Claims
from harness.scoring.extractors import FOR_LETTERS, FOR_STATES, Extractor, closing_state, is_whole
from harness.scoring.grammar import Grammar, Values, agreed
from harness.scoring.letters import LETTERS, OPTION
from harness.scoring.markup import plain
from harness.scoring.reasoning import without_reasoning


class Answer(NamedTuple):
    state: dict[str, str]
    read_by: str | None  # With no state, it still tells an answer that was hedged or withdrawn from none at all.


def read_state(reply: str, claims: Claims) -> Answer:
    return _read(reply, claims, FOR_STATES)


def read_letter(reply: str) -> Answer:
    return _read(reply, LETTERS, FOR_LETTERS)


def read_continuation(text: str, claims: Claims, finished: bool = True) -> dict[str, str]:
    """Reads a state in a format's own words. A base model runs on, so its first value for each name counts."""
    line, ended, _ = plain(text).partition("\n")
    if not finished and not ended and text[-1:].isalnum():  # The last word may have been cut short.
        line = line.rpartition(" ")[0]
    return claims.first_values(line)


def _read(reply: str, grammar: Grammar, extractors: Sequence[Extractor]) -> Answer:
    reply = without_reasoning(reply)
    # Most replies end on the very line that was asked for, and then nothing above it matters.
    if state := grammar.as_asked(reply.rstrip().rpartition("\n")[2].strip("*").replace(":**", ":", 1)):
        return Answer(state, "answer_line")
    values, read_by = _extract(grammar.sentences(reply), grammar, extractors)
    return Answer({name: value for name, value in values.items() if value is not None}, read_by if values else None)


def _extract(text: list[str], grammar: Grammar, extractors: Sequence[Extractor]) -> tuple[Values, str]:
    for extractor in extractors:
        if found := extractor(text, grammar):
            break
    else:
        return {}, ""
    values, read_by, after = found.values, extractor.__name__, text[found.end :]
    if re.search(cues.REJECTED, text[found.end - 1]):
        return dict.fromkeys(grammar.names), read_by
    if not any(after):
        return values, read_by
    rivals = _rivals(after, grammar) if is_whole(values, grammar) else extractors
    later, later_by = _extract(after, grammar, [rival for rival in rivals if rival is not extractor])
    if is_whole(later, grammar):
        return later, read_by if later == values else later_by
    corrected = values | later | _corrections(values, after, grammar)
    return corrected, read_by if corrected == values else "correction"


def _rivals(after: list[str], grammar: Grammar) -> list[Extractor]:
    """The extractors that may find another whole answer after one. A lone value, a step or a check is only talk."""
    text = "\n".join(after)
    is_check = re.search(cues.CONFIRMATION, text) and not re.search(cues.DOUBT, text, re.MULTILINE)
    is_talk = len(grammar.names) == 1 or is_check or re.search(f"{cues.EXPLANATION}|{cues.STANDS}", text)
    return [rival for rival in FOR_STATES if not (is_talk and rival is closing_state)]


def _corrections(values: Values, after: list[str], grammar: Grammar) -> Values:
    """What the sentences after an answer change in it. A withdrawal that mends nothing voids every value."""
    after = list(filter(None, after))
    changes: Values = {}
    outright: Values = {}  # The other changes may be values met while checking, which a confirmation drops.
    doubted = withdrawn = False
    for previous, sentence in pairwise(["", *after]):
        doubts, corrects = re.search(cues.DOUBT, sentence), re.search(cues.SHOULD_BE, sentence)
        withdrawn = withdrawn or cues.withdraws(sentence, previous, values.get(OPTION))
        doubted = doubted or withdrawn or bool(doubts)
        if (doubted or corrects) and not re.match(cues.ODDS, sentence):
            said = grammar.parse(sentence)
            if cues.is_final(said.lead):
                changes |= agreed(said.claims)
                outright |= agreed(said.claims) if corrects or (doubts and said.direct) else {}
        if re.search(cues.STANDS, sentence) or (not withdrawn and re.search(cues.CONFIRMATION, sentence)):
            changes, withdrawn = dict(outright), False
    if (alternative := re.match(cues.ALTERNATIVE, after[0])) and not re.match(cues.ODDS, after[0]):
        hedged = grammar.parse(after[0][alternative.end() :], marked=True).claims
        changes |= {name: None for name, value in hedged if value != values.get(name)}
    if withdrawn and not is_whole(changes, grammar) and changes.items() <= values.items():
        return dict.fromkeys(grammar.names)
    return changes
