"""What a solver that tracks nothing scores at each length, measured on a few short problems."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

SAMPLES, MOST_UPDATES = 32, 32_768  # at one length
LONGEST_PROBE = 4096
LEVEL = 0.005  # A floor that moves less in one doubling has stopped falling.


def measure_floor(lengths: Sequence[int], chance: Callable[[int, int], float]) -> dict[int, float]:
    """`chance` is that of a problem, given its length and number. `lengths` are in order."""

    def probe(length: int) -> float:
        return fmean(chance(length, number) for number in range(min(SAMPLES, MOST_UPDATES // length)))

    length, last = min(lengths[0], LONGEST_PROBE), min(lengths[-1], LONGEST_PROBE)
    floors = {length: probe(length)}
    while length < last:
        before, length = floors[length], min(2 * length, last)
        floors[length] = probe(length)
        if floors[length] < 0.5 and abs(floors[length] - before) < LEVEL:
            break
    # Where it passes 50% decides where a search starts, so every length of that octave is measured.
    too_easy = max((length for length, floor in floors.items() if floor >= 0.5), default=0)
    floors |= {length: probe(length) for length in lengths if too_easy < length < min(2 * too_easy, last)}
    probed, found = zip(*sorted(floors.items()), strict=True)
    return dict(zip(lengths, np.interp(np.log(lengths), np.log(probed), found).tolist(), strict=True))
