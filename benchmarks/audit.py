"""The audit of every task at its defaults, and of other settings: the best solver of each cell, beside chance."""

import harness
from harness.core import grouped
from harness.tasks import FAMILIES, LEVELS

from measure import save

SAMPLES = 2000
OTHERS = [  # task, lengths and options
    ("statebench", "16,64", {}),  # The demo has 16.
    ("statebench", "8,32,256", {"variables": 5}),
    ("statebench", "8,32,256", {"variables": 16}),
    ("statebench", "8,32,256", {"variables": 64}),
    ("statebench", "8,32,256", {"late": 3}),
]
PUBLISHED = [("statebench", "256"), ("code_trace,hidden_swaps", "128"), ("cellular,handsup", "1,4")]


def best_solvers(task, length=None, **options):
    rows = harness.audit(harness.Problems(task, length=length, samples=SAMPLES, options=options))
    solvers = (row for row in rows if not row.solver.startswith("ceiling"))
    for cell in grouped(solvers, lambda row: (row.task, row.mode, row.length)).values():
        best = max(cell, key=lambda row: row.accuracy)
        place = {"task": best.task, **options, "mode": best.mode, "length": best.length, "solvers": len(cell)}
        result = {**place, "best": best.solver, "score": round(best.accuracy, 4), "chance": round(best.chance, 4)}
        print(result, flush=True)
        yield result


if __name__ == "__main__":
    results = {
        "samples": SAMPLES,
        "defaults": [row for task in LEVELS + FAMILIES for row in best_solvers(task.name)],
        "others": [row for task, lengths, options in OTHERS for row in best_solvers(task, lengths, **options)],
        "published": [row for task, lengths in PUBLISHED for row in best_solvers(task, lengths, protocol="published")],
    }
    save("audit", results, quiet=True)
