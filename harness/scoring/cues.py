"""The English by which a reply announces an answer, doubts it or takes it back. All of it is matched on plain text."""

import re

from harness.scoring.markup import BOX
from harness.scoring.pattern import Pattern

_IS = r" ?(?:[:=→]|- |(?:is|are|(?:would|should|will|must) be)\b ?:?|$)"

# "Final answer:" as a line's label binds the reply to what follows. "The answer is" may only be talk.
ANSWER = Pattern(
    r"(?P<label>^\W{0,8}(?:(?:my|the|final|correct|corrected|revised|updated) ){0,3}answers?"
    r"(?: line| ?\([^()]{0,40}\))? ?(?:[:=→]|- |$))"
    rf"|\b(?:answer(?: to (?:the|this|your) \w+)?|(?:final|correct|right|best|matching) (?:option|choice)){_IS}"
)
BOXED = Pattern(rf"(?<![=:] )(?<![=:]){BOX}")
CONCLUSION = Pattern(
    rf"^\W{{0,8}}(?:final|results?|conclusion|summary|solution|output){_IS}|\b(?:at|in) the end\b(?! of (?:step|round))"
    r"|\b(?:final|correct|corrected) (?!swap|step|check|statement|line|print|distribution|probab)"
    rf"\w++(?: \w++){{0,6}}?{_IS}|\bafter (?:the last|the final|all)(?: \w++){{1,3}} ?[:,]"
)
# A label that repeats the prompt's form, or points back.
BLANK = Pattern(r"<[a-z ]{4,20}>|= ?\.\.\.|^(?!.*\bnone\b).*\babove\b")

GIVING_UP = Pattern(
    r"\b(?:cannot|unable|impossible|give up|giving up|unknown|undetermined|no (?:idea|option|answer|way)|none of"
    r"|not (?:know|possible|able|enough|feasible|determine|finish|the final)|too (?:long|many|hard|complex|much)"
    r"|lost? track|(?:please|need to) (?:run|execute))\b"
)
_COURTESY = Pattern(r"\W{0,4}(?:(?:please )?let me know|feel free|(?:i )?hope)\b")
_GOING_ON = Pattern(
    r"\b(?:continu|next|(?<!no )remaining|the rest\b|step \d|so on|so far|stop t?here|let me)"
    r"|^(?:then|now (?!you)|swap )|←|\.\.\.$"
)
ALTERNATIVE = Pattern(
    r"\W{0,4}(?:or|alternatively|another possibility|(?:but )?(?:it|this|the answer) (?:could|might|may)(?: also)?)\b"
)
# Where the problem leaves several values open, weighing another is neither an answer nor a hedge.
ODDS = Pattern(r"(?!so\b|.*\b(?:most|highest)\b).*\b(?:probability|chance|(?:less|equally) likely|also possible)")
EXPLANATION = Pattern(r"\b(?:expla\w+|step \d|working|reasoning)")
THEREFORE = Pattern(r"\W{0,4}(?:so|therefore|thus|hence)\b")
DOUBT = Pattern(
    r"\b(?:actually|wait|sorry|oops|hold on|apolog\w+|i meant|typo|on (?:second thoughts?|reflection)"
    r"|my (?:bad|mistake|error)|look(?:ing)? again|re-?(?:check|do|comput|calculat|trac)\w*)\b"
    r"|^\W{0,4}(?:hmm|no,|correct(?:ion|ed)\b|(?:edit|update|fix|revised) ?:)"
)
SHOULD_BE = Pattern(
    r"\b(?:should (?:\w+ )?(?:be|read|have been)|instead(?= of \d|\W*$)|chang(?:e|ing) my)\b|, not\b"
    r"|^(?:but|however|change|make that)\b"
)
CONFIRMATION = Pattern(r"^(?:yes|yep)\b|\b(?:checks out|confirm(?:s|ed)|that(?: is)? (?:correct|right|fine))\b|✓")
STANDS = Pattern(
    r"(?<!rest of the )\b(?:answer|result)(?: above)?(?: is| was)?(?: still)? "
    r"(?:stands|holds|remains|correct|right|unchanged|unaffected|the same)\b"
    r"|\bnot (?:change|affect) (?:the|my) (?:final|answer|result)|\b(?:right|correct) after all\b"
)
# An answer that is quoted only to be rejected.
REJECTED = Pattern(r"\b(?:is|was|that) (?:wrong|incorrect)\W{0,4}$")

_WITHDRAWAL = Pattern(
    r"\b(?:that|this|above|answer|line|these|those|values|[A-H])(?: (?:is|was|are|were|looks|seems|actually|all)){0,2} "
    r"(?:wrong|incorrect|unreliable|(?:not|cannot be|does not (?:look|seem)) (?:quite )?(?:right|correct|valid))\b"
    r"|\b[A-H] does not (?:fit|match)|\bnot think (?:that|this)(?: is)? (?:right|correct)"
    r"|\bi (?:have |think i )?(?:made an? (?:\w+ )?(?:mistake|error)|was wrong|got (?:it|that) wrong|missed|forgot"
    r"|overlooked|mis(?!s)[\w-]+|retract|withdraw|take (?:that|it) back|give up)\b|\bnever mind\b"
    r"|\b(?:scratch|ignore|(?<!not )forget) (?:that|this|the (?:above|answer)|my)\b"
    r"|\bdisregard(?! the (?!above|answer))\b"
    r"|\b(?:actually|wait|sorry|on second thoughts?|on reflection),? "
    r"(?:no\W*$|none of|swap\b|this is the \w+ before|i (?:cannot (?:tell|determine|say|stand)|do not know))"
    r"|\bshould (?:be|have been) (?:swapped|exchanged|reversed|the other way)|^\W{0,4}correction ?:"
)
_NOT_MEANT = Pattern(
    r"\b(?:if|unless|whether|in case|may|might|could|possible|chance|hope|not think|anything|common|tempting)\b"
)
_MENDED = Pattern(
    r"\b(?:fixed|corrected (?:it|that|this|above)|now corrected)\b"
    r"|^\W{0,4}(?:note\b.{0,20})?\b(?:earlier|initially|at first)\b"
)
_NOT_FINAL = Pattern(
    r"\b(?:initial|start|begin|original|before|previous|earlier|(?:at|the|my) first|so far|(?:part|half) ?way"
    r"|intermediate)(?!.*\b(?:final|finally|end|all|we get|but|so|therefore|thus)\b)"
    r"|(?:\b(?:if(?! i\b| my\b)|suppose|example|n?either|nor|otherwise|might think|without the)|^had)\b"
    r"(?!.*(?:;|\b(?:but|so|therefore|thus)\b))"
    r"|\b(?:not|cannot|wrong|incorrect|the other)\b(?!.*(?:,|\b(?:but|so)\b))"
)


def is_final(lead: str) -> bool:
    """Whether what follows these words is meant as the end state, and not as an earlier or an imagined one."""
    return not _NOT_FINAL.search(lead[-200:])


def is_unfinished(sentence: str) -> bool:
    """Whether it shows that the working before it had not reached the end."""
    return not _COURTESY.match(sentence) and bool(GIVING_UP.search(sentence) or _GOING_ON.search(sentence))


def withdraws(sentence: str, previous: str, letter: str | None) -> bool:
    """A plain "I missed a swap" does, and "let me know if I missed anything" does not. `letter` is the one picked."""
    if not previous and sentence.rstrip(".!") in ("no", "wrong"):
        return True
    match = _WITHDRAWAL.search(sentence)
    if not match or _NOT_MEANT.search(sentence, 0, match.start()) or _MENDED.search(sentence):
        return False
    # "That is wrong" may be said of another option.
    discussed = re.findall("[A-H]", previous + sentence[: match.end()])
    return match[0].startswith("i ") or discussed[-1:] in ([], [letter])
