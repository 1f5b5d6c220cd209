"""Finds a reply's final answer. The last one wins; a hedge or a contradiction earns nothing."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from harness.scoring.claims import UNSURE, Claim, Claims
from harness.scoring.clean import plain, sentences, without_reasoning

_IS = r" ?(?:[:=]|(?:is|are|(?:would|should|will|must) be)\b ?:?|$)"
MARKER = re.compile(
    r"(?P<explicit>^\W{0,8}(?:(?:my|the|final|correct|corrected|revised|updated) ){0,3}answer"
    r"(?: ?\([^()]{0,40}\))? ?(?:[:=→]|- |$))"
    rf"|(?P<firm>\b(?:final|correct|corrected|revised|right) (?:answer|option|choice){_IS})"
    rf"|(?:^(?:final|result|conclusion)|\banswer|\b(?:final|correct) (?:result|state|values|positions|colou?rs)){_IS}"
)
RETRACTION = re.compile(
    r"\b(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))|\bi made (?:a mistake|an error)"
    r"|\bi (?:missed|mis(?!s)[\w-]*)|^(?:correction\b|corrected:|edit:)|\bscratch that"
    r"|\bfor (?:the|my) (?:mistake|error)"
)
DOUBT = re.compile(r"(?:but |no, |oh,? |hmm,? )?(?:actually|wait|sorry|oops|on second thoughts?)\b")
NOT_FINAL = re.compile(
    r"\b(?:initial|start|begin|original|before|previous|earlier|if\b|suppose|example|not\b|cannot|paint\b)|n't"
)
UNFINISHED = re.compile(r"\b(?:can't|cannot|unable|continu|next|remaining|step \d|give up|so on)|←")
ALTERNATIVE = re.compile(
    r"\W{0,4}(?:or|alternatively|another possibility|(?:but )?(?:it|this|the answer) (?:could|might|may)(?: also)?)\b"
)
SAME_AS_BEFORE = re.compile(r"\W*(?:see|as|same as|as (?:stated|given|shown)) above")
SIGN_OFF = 2  # sentences that may follow an unmarked answer

# `plain` puts § before a lone capital. Not the article "A", or a variable that is being given a value.
_LETTER = (
    r"§([a-h])(?! ?[=←→]| ?(?:is|:) -?\d)(?:(?<!a)|(?! (?!is\b|because|since|as\b|or\b|and\b|with\b|match|seems)[a-z]))"
)
_FILLER = "the|correct|right|option|choice|letter|is|probably|likely|most|i|think|believe|my|best|guess|it|s|should|be"
_OPTION = rf"(?:[^\w§]|\b(?:{_FILLER})\b){{0,24}}?"
PICK = re.compile(rf"{_OPTION}(?:{_LETTER}|\b([a-h])\W{{0,4}}$)")
SECOND_PICK = re.compile(rf"(?:[^\w:.§]|\b(?:{UNSURE}|and|it|option|but|also|be)\b){{0,20}}?{_LETTER}")
DISCUSSED = re.compile(r"§[a-h] is (?!(?:the )?(?:correct|right))")
UNMARKED_PICK = re.compile(
    r"(?:^(?:only )?|\b(?:choose|pick|select|go with|matches|corresponds to|should be|(?:option|choice|one) is"
    r"|(?:so|thus|therefore|hence),?(?= option)))"
    rf"{_OPTION}{_LETTER}(?=[)\] ]{{0,3}}(?:[.!,]|$|matches|is (?:the )?(?:correct|right)))"
)


class Section(NamedTuple):
    """What follows one marker, up to the next."""

    kind: Literal["explicit", "weak", "retraction"]
    sentences: list[str]


def read_state(reply: str, claims: Claims) -> dict[str, str]:
    reply = without_reasoning(reply)
    # Most replies end on the very line that was asked for, and then nothing above it matters.
    if exact := claims.as_asked.fullmatch(reply.rstrip().rpartition("\n")[2]):
        return dict(zip(claims.names, exact.groups(), strict=True))
    text = sentences(claims.tables_as_claims(claims.closed_up(plain(reply))))
    partial: list[Claim] = []
    amended: dict[str, str] = {}
    for section in _sections(text):
        found = _opening_claims(section, claims)
        if _is_blank_form(section) and section.kind != "retraction":
            continue
        if _complete(found, claims):
            return _agreed(found) | amended
        if section.kind == "weak":
            partial = partial or found
        elif section.kind == "explicit":
            return _agreed(found or partial or _closing_claims(section.sentences, claims)) | amended
        elif (whole := _closing_claims(section.sentences, claims)) or not _agreed(found):
            return _agreed(whole)
        else:  # A correction of some variables leaves the others as they were.
            amended = _agreed(found) | amended
    return _agreed(_closing_claims(text, claims) or partial) | amended


def read_continuation(text: str, claims: Claims, finished: bool = True) -> dict[str, str]:
    """Reads a state in a format's own words. A base model runs on, so its first value for each name counts."""
    text = claims.closed_up(plain(text)).strip().partition("\n")[0]
    state: dict[str, str] = {}
    for name, value, end in claims.first_mentions(text):
        if finished or end < len(text):
            state.setdefault(name, value)
    return state


def read_letters(reply: str) -> set[int]:
    """The options that a reply picks, counting from 0. More than one is a hedge, or the list copied out."""
    text = sentences(plain(without_reasoning(reply), mark_capitals=True))
    for section in _sections(text):
        said, following, *_ = (*filter(None, section.sentences), "", "")
        # In "actually, A is close", the letter is only being discussed.
        if pick := PICK.match(said) if section.kind == "explicit" or not DISCUSSED.search(said) else None:
            alternative = SECOND_PICK.match(following) if ALTERNATIVE.match(following) else None
            return _indices([pick, SECOND_PICK.match(said, pick.end()), alternative])
        if section.kind == "retraction" or (section.kind == "explicit" and not _is_blank_form(section)):
            text = section.sentences
            break
    picks = (UNMARKED_PICK.search(sentence) for sentence in text)
    return _indices(pick for pick in picks if pick and not NOT_FINAL.search(pick.string, 0, pick.start()))


def _indices(picks: Iterable[re.Match[str] | None]) -> set[int]:
    return {ord(pick[pick.lastindex or 1]) - ord("a") for pick in picks if pick}


def _sections(text: list[str]) -> Iterator[Section]:
    """From the last to the first."""
    sections: list[Section] = []
    settled = False  # After an explicit answer, "the result is" only explains it, until the model has doubts.
    for sentence in text:
        markers = list(MARKER.finditer(sentence))
        explicit = bool(markers and markers[0]["explicit"])
        retraction = RETRACTION.search(sentence) if sections and not explicit else None
        doubt = DOUBT.match(sentence) if sections else None
        settled = explicit or (settled and not retraction and not doubt)
        if retraction:
            sections.append(Section("retraction", []))
        if markers and not explicit:
            is_label = markers[0][0] == "answer:"
            unsure = not (retraction or doubt or is_label) and NOT_FINAL.search(sentence, 0, markers[0].start())
            if unsure or ALTERNATIVE.match(sentence) or (settled and not any(marker["firm"] for marker in markers)):
                markers = []
        # In "answer: a = 3; b = 7 is my final answer", the later marker introduces nothing.
        starts = [*markers[-1:], *markers[:1], *filter(None, [retraction, doubt])]
        rests = [rest for start in starts if (rest := sentence[start.end() :].lstrip(" ,:").rstrip(" .!"))]
        if markers or (doubt and not retraction):
            sections.append(Section("explicit" if explicit else "weak", []))
        if sections:
            sections[-1].sentences.extend(rests[:1] if starts else [sentence])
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
        more = claims.of(sentence, arrows=section.kind == "explicit")
        lead_in = claims.lead_in(sentence) if not first or NOT_FINAL.search(sentence) else ""
        if len(named) == len(claims.names):
            if not (ALTERNATIVE.match(sentence) or (claims.is_bare(sentence) and not after_gap)):
                break
        elif NOT_FINAL.search(lead_in):
            break
        elif not more:
            if not found and (more := claims.in_order(sentence)):
                return more
            if not (sentence.endswith((":", "[", "(")) or _is_aside(sentence) or claims.is_bare(sentence)):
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
        if not any(map(str.isalnum, sentence)) or (found and _is_aside(sentence) and not claims.of(sentence)):
            continue
        if len(named) == len(claims.names):
            is_heading = not sentence.endswith(".") and not claims.of(sentence)
            return [] if is_heading and NOT_FINAL.search(sentence) else found
        more = [] if NOT_FINAL.search(claims.lead_in(sentence)) else claims.of(sentence)
        others += not more
        if more and ALTERNATIVE.match(sentence):
            return []
        # A name that comes again is an earlier step of the working.
        if (not more and UNFINISHED.search(sentence)) or others > SIGN_OFF or any(name in named for name, _ in more):
            return []
        found += more
        named.update(name for name, _ in more)
    return found if _complete(found, claims) else []


def _is_aside(sentence: str) -> bool:
    """Whether it gives the value of something that was not asked for, such as the scratch variable."""
    return bool(re.match(r"\w+ ?[=:] ?\w", sentence))


def _is_blank_form(section: Section) -> bool:
    """Whether the marker has nothing after it, or only the placeholders that the prompt showed."""
    said = next(filter(None, section.sentences), "")
    placeholders = re.search(r"<[a-z ]{4,20}>", said) and not re.search(r"[=:] ?\w", said)
    return not said or bool(placeholders or SAME_AS_BEFORE.match(said))


def _complete(found: list[Claim], claims: Claims) -> bool:
    return len({name for name, _ in found}) == len(claims.names)


def _agreed(found: list[Claim]) -> dict[str, str]:
    state: dict[str, str | None] = {}
    for name, value in found:
        state[name] = value if state.get(name, value) == value else None
    return {name: value for name, value in state.items() if value is not None}
