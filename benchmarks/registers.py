"""`--arch registers` through the command: five seeds at length 64,000, one at 1,000,000, and harder settings.

Name some of the cases to run only those. A case that is in the results already is not run again.
"""

import json
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

import harness

from measure import BIN, process_cost, save

RESULTS = Path(__file__).parent / "results/registers.json"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
SHORT, TRIAL = {1024: 50}, "--seed 201 --steps 3000"
# The flags of the problems, those of training, and the samples at each length. Seeds 401 to 405 were not tuned on.
CASES = {
    "seed 401": ("", "--seed 401", {64_000: 100, 1_000_000: 5}),
    **{f"seed {seed}": ("", f"--seed {seed}", {64_000: 50}) for seed in range(402, 406)},
    "rooms": ("--format rooms", TRIAL, SHORT),
    "16 variables": ("--set variables=16", TRIAL, SHORT),
    **{f"labels {share}": ("", f"{TRIAL} --labels {share}", SHORT) for share in (0.1, 0)},
    "answer alone": ("", f"{TRIAL} --supervision answer", {8: 50}),
}


def measure(problems: str, training: str, samples: dict[int, int]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(line: str) -> float:
            return process_cost(f"{BIN}/harness {line} {problems}".split(), folder, ONE_THREAD).cpu_seconds

        found: dict[str, object] = {
            "training_cpu_seconds": seconds(f"train --task statebench --arch registers --out model {training}")
        }
        for length, count in samples.items():
            for level in ("r_trivial", "aperiodic", "soluble", "general_finite"):
                out = Path(folder, f"{level}-{length}")
                asked = f"--task {level} --length {length} --samples {count} --mode generate --out {out}"
                cpu_seconds = seconds(f"run --model checkpoint:model {asked}")
                (cell,) = harness.read_report(out)
                found[f"{level} {length}"] = {"n": cell.n, "accuracy": cell.accuracy, "cpu_seconds": cpu_seconds}
        return found


def stored() -> dict[str, object]:
    return json.loads(RESULTS.read_bytes())["results"] if RESULTS.exists() else {}


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        if name not in stored():
            print(f"Measuring {name}.", file=sys.stderr)
            found = measure(*CASES[name])
            with FileLock(Path(tempfile.gettempdir(), "registers.lock")):  # Each core may run some of the cases.
                save("registers", stored() | {name: found}, quiet=True)
