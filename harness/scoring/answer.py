"""Finds a reply's final answer. The last one wins; a hedge or a contradiction earns nothing."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness.scoring.claims import HEDGE, Claim, Claims
from harness.scoring.clean import plain, sentences, without_reasoning

MARKER = re.compile(
    r"(?P<explicit>^\W{0,8}(?:(?:my|the|final|correct|corrected|revised) ){0,3}answer"
    r"(?: ?\([^()]{0,40}\))? ?(?:[:=→]|- |$))"
    r"|\b(?:answer|result|conclusion|final (?:state|values|positions|rooms|colou?rs|patterns))"
    r" ?(?:[:=]|(?:is|are|(?:would|should|will|must) be)\b ?:?|$)"
    r"|(?P<correction>^(?:but |no, |oh,? )?(?:actually|correction|wait|sorry|oops)\b)"
)
NOT_FINAL = re.compile(r"\b(?:initial|start|begin|original|before|previous|earlier|if\b|suppose|example)")
ALTERNATIVE = re.compile(r"\W{0,4}(?:or|alternatively)\b")
SIGN_OFF = 2  # sentences that may follow an unmarked answer

_OPTION = r"(?:\W|\b(?:the|correct|right|option|choice|letter|is|probably|likely)\b){0,16}?"
# Not the article "a", the pronoun "I", or a variable that is being given a value.
_LETTER = (
    r"\b([a-j])\b(?!'| ?[=←]| ?(?:is|:) -?\d)(?:(?<![ai])|(?! (?!is\b|because|since|as\b|or\b|and\b|with\b)[a-z]))"
)
PICK = re.compile(_OPTION + _LETTER)
SECOND_PICK = re.compile(rf"(?:[^\w:.]|\b(?:{HEDGE}|option)\b){{1,12}}?{_LETTER}")
UNMARKED_PICK = re.compile(
    r"(?:^|\b(?:choose|pick|select|go with|matches|(?:option|choice|one) is|(?:so|thus|therefore|hence),?(?= option)))"
    rf"{_OPTION}{_LETTER}(?=[)\] ]{{0,3}}(?:[.!:]|$|is (?:the )?(?:correct|right)))"
)


class Section(NamedTuple):
    """What follows one marker, up to the next."""

    explicit: bool
    sentences: list[str]


def read_state(reply: str, claims: Claims) -> dict[str, str]:
    text = sentences(claims.tables_as_claims(plain(without_reasoning(reply))))
    partial: list[Claim] = []
    for section in _sections(text):
        found = _opening_claims(section, claims)
        if _complete(found, claims) and _agreed(found):
            return _agreed(found)
        if section.explicit and not _is_blank_form(section):
            return _agreed(found or partial or _closing_claims(section.sentences, claims))
        if _complete(found, claims) and not _is_blank_form(section):
            return {}
        partial = partial or found
    return _agreed(_closing_claims(text, claims) or partial)


def read_continuation(text: str, claims: Claims, finished: bool = True) -> dict[str, str]:
    """Reads a state in a format's own words. A base model runs on, so its first value for each name counts."""
    text = plain(text).strip().partition("\n")[0]
    state: dict[str, str] = {}
    for name, value, end in claims.first_mentions(text):
        if finished or end < len(text):
            state.setdefault(name, value)
    return state


def read_letters(reply: str) -> set[int]:
    """The options that a reply picks, counting from 0. More than one is a hedge, or the list copied out."""
    text = sentences(plain(without_reasoning(reply)))
    for section in _sections(text):
        said = next(filter(None, section.sentences), "")
        if pick := PICK.match(said):
            return _indices([pick, SECOND_PICK.match(said, pick.end())])
        if section.explicit and not _is_blank_form(section):
            text = section.sentences
            break
    return _indices(map(UNMARKED_PICK.search, text))


def _indices(picks: Iterable[re.Match[str] | None]) -> set[int]:
    return {ord(pick[1]) - ord("a") for pick in picks if pick}


def _sections(text: list[str]) -> Iterator[Section]:
    """From the last to the first."""
    sections: list[Section] = []
    for sentence in text:
        markers = [marker for marker in MARKER.finditer(sentence) if sections or not marker["correction"]]
        if markers:
            explicit = any(marker["explicit"] for marker in markers)
            # In "answer: a = 3; b = 7 is my final answer", the later marker introduces nothing.
            rests = [rest for marker in (markers[-1], markers[0]) if (rest := sentence[marker.end() :].strip(" ,.!"))]
            sections.append(Section(explicit, rests[:1]))
        elif sections:
            sections[-1].sentences.append(sentence)
    return reversed(sections)


def _opening_claims(section: Section, claims: Claims) -> list[Claim]:
    """The claims that a section starts with, up to any talk about them."""
    found: list[Claim] = []
    named: set[str] = set()
    after_gap, first = False, True
    for sentence in section.sentences:
        if not any(map(str.isalnum, sentence)):
            after_gap = True
            continue
        more = claims.of(sentence, arrows=section.explicit)
        lead_in = claims.lead_in(sentence) if not first or NOT_FINAL.search(sentence) else ""
        if len(named) == len(claims.names):
            if not (ALTERNATIVE.match(sentence) or (claims.is_bare(sentence) and not after_gap)):
                break
        elif NOT_FINAL.search(lead_in):
            break
        elif not more:
            if not found and (more := claims.in_order(sentence)):
                return more
            if not (sentence.endswith((":", "[", "(")) or re.match(r"\w+ ?[=:]", sentence) or claims.is_bare(sentence)):
                break
        elif not claims.is_bare(lead_in):
            break
        found += more
        named.update(name for name, _ in more)
        after_gap = first = False
    return found


def _closing_claims(text: list[str], claims: Claims) -> list[Claim]:
    """A whole state with which an unmarked reply ends, or nothing."""
    found: list[Claim] = []
    named: set[str] = set()
    others = 0
    for sentence in reversed(text):
        if not any(map(str.isalnum, sentence)):
            continue
        if len(named) == len(claims.names):
            return [] if sentence.endswith(":") and NOT_FINAL.search(sentence) else found
        more = [] if NOT_FINAL.search(claims.lead_in(sentence)) else claims.of(sentence)
        others += not more
        # A name that comes again is an earlier step of the working.
        if "←" in sentence or others > SIGN_OFF or any(name in named for name, _ in more):
            return []
        found += more
        named.update(name for name, _ in more)
    return found if _complete(found, claims) else []


def _is_blank_form(section: Section) -> bool:
    """Whether the marker has nothing after it, or only the placeholders that the prompt showed."""
    said = next(filter(None, section.sentences), "")
    return not said or (bool(re.search(r"<[a-z ]{4,20}>", said)) and not re.search(r"[=:] ?\w", said))


def _complete(found: list[Claim], claims: Claims) -> bool:
    return len({name for name, _ in found}) == len(claims.names)


def _agreed(found: list[Claim]) -> dict[str, str]:
    state: dict[str, str | None] = {}
    for name, value in found:
        state[name] = value if state.get(name, value) == value else None
    return {name: value for name, value in state.items() if value is not None}
