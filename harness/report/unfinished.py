"""Whether a stored run holds all that was asked of it."""

from collections import Counter

from harness.store import Stored


def why_unfinished(stored: Stored) -> str:
    """The cause and the next step. Empty if the run is finished."""
    provenance, folder = stored.manifest.provenance, stored.path
    or_else = "or leave that folder out."
    if provenance.asked is None:
        return f"An earlier release made {folder}, and did not note what was asked. Repeat its command, {or_else}"
    if searches := provenance.unfinished_searches:
        return f"A search in {folder} did not end. Repeat `harness horizon` with {searches[0]}, {or_else}"
    if missing := Counter(provenance.asked) - Counter(score.length for score in stored.scores.values()):
        return (
            f"{folder} lacks {missing.total():,} of the {sum(provenance.asked.values()):,} samples asked of it "
            f"(length {', '.join(map(str, sorted(missing)))}). Repeat the command that asked for them, {or_else}"
        )
    return ""
