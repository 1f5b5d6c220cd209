"""The studies, by name."""

from harness.lab.studies import depth, reveals, statebench
from harness.lab.studies.design import Study

STUDIES: dict[str, Study] = {
    "statebench": statebench.STUDY,
    "code-trace": reveals.CODE_TRACE,
    "hidden-swaps": reveals.HIDDEN_SWAPS,
    "cellular": depth.CELLULAR,
    "group-word": depth.GROUP_WORD,
}
