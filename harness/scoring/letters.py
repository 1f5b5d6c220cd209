"""The grammar of a choice: which option one sentence picks. It is a state with one name, whose values are letters."""

import re
from collections.abc import Sequence

from harness.scoring.grammar import Statement
from harness.scoring.markup import plain, sentences
from harness.scoring.pattern import Pattern

OPTION = "option"

# A lone capital, but not a variable that is given a value, nor the article "A".
LETTER = (
    r"\b(?P<letter>[A-H])\b(?! ?[=←]| ?(?:is|:|→) ?-?\d)"
    r"(?:(?<!A)|(?<=option A)|(?! (?!(?:is|because|since|given|as|or|and|with|matches|fits|seems|does)\b)[a-z]{2}))"
)
FILLER = (
    r"(?:\W|\b(?:the|correct|right|final|answer|option|choice|letter|is|be|it|should|would|must|probably|likely|most"
    r"|i|think|believe|my|best|guess|so|therefore|thus|hence|only|exactly|with|to|also|actually|wait|no)\b){0,24}?"
)
APPROVED = r"is (?:the )?(?:correct|right|best|only|closest|answer|one|matching)|it is|matches|fits"
PICKING = (
    r"\b(?:choose|pick|select|go(?:ing)? with|match(?:es|ing)?|corresponds?|consistent|leaves|(?:should|must) be"
    r"|(?:it|answer|switch) to|meant|(?:option|choice|one|match|closest|guess|it|this|that|which) is)\b"
    r"|\b(?:agrees|(?:given|listed) in)\b"
    r"|^(?:so|thus|therefore|hence|that|it|i think|actually|wait|no|sorry|oops|correction|make that)\b"
    r"|^on second thought|^(?:selected )?(?:option|choice) ?:"
)
# After a marker: "B, because", or a small "(b)".
OPENS = (Pattern(FILLER + LETTER), Pattern(FILLER + r"\b(?P<letter>[a-h])(?:\)|\W{0,4}$)"))
# In prose: "this matches option B", "B is correct", or a tick on its line.
PICKS = (
    Pattern(rf"(?:{PICKING}){FILLER}{LETTER}(?! (?:is|has|says|gives|and)\b)"),
    Pattern(rf"{LETTER}[) ]{{1,3}}(?:{APPROVED})\b"),
    Pattern(rf"\bonly (?:option )?{LETTER} (?:has|gives|agrees)"),
    Pattern(rf"^\W*+(?:option )?{LETTER}(?=[^✓✗❌]*+✓\W*+$)"),
)
# "B", or "B) a = 3; b = 7", which may also be the list copied out.
LISTED = Pattern(rf"\W*+(?:option \(?)?{LETTER}(?:\W*+$| ?[):-])")
DENIED = Pattern(r"[) ]{0,3}(?:is (?:wrong|incorrect|not)|does not)\b")
QUALIFIED = Pattern(r"\b(?:but|except|initial|only)\b")
HEDGE = "or|and|maybe|perhaps|possibly|could|might|may|it|option|but|also|be|wait|no|actually"
RIVAL = Pattern(rf"(?:[^\w:.]|\b(?:{HEDGE})\b){{0,20}}?{LETTER}(?! (?:is(?! also)|has|does|fails)\b)")
ASKED = re.compile(r"answer ?: ?([a-h]) ?\.?")


class Letters:
    names: Sequence[str] = (OPTION,)

    def sentences(self, reply: str) -> list[str]:
        # The stop in "B. a = 3" ends no sentence.
        return sentences(re.sub(r"(?m)^ ?([A-H]) ?\. ", r"\1) ", plain(reply, keep_letters=True)))

    def as_asked(self, line: str) -> dict[str, str] | None:
        match = ASKED.fullmatch(line.lower())
        return {OPTION: match[1].upper()} if match else None

    def parse(self, sentence: str, marked: bool = False) -> Statement:
        opening = next(filter(None, (pattern.match(sentence) for pattern in OPENS)), None) if marked else None
        pick = opening or next(filter(None, (pattern.search(sentence) for pattern in PICKS)), None)
        if not pick or (not opening and QUALIFIED.search(sentence, pick.end())):
            return Statement(lead=sentence, bare=bool(re.fullmatch(FILLER, sentence)))
        letter, end = pick["letter"].upper(), pick.end("letter")
        rival = RIVAL.match(sentence, end)
        if DENIED.match(sentence, end) and not opening:
            return Statement(lead=sentence)
        sure = not DENIED.match(sentence, end) and not (rival and rival["letter"] != letter)
        bare = bool(LISTED.match(sentence))
        return Statement([(OPTION, letter if sure else None)], sentence[: pick.start("letter")], bool(opening), bare)


LETTERS = Letters()
