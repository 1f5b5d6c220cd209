"""What `make demo` runs: a small real model at all four levels, on the CPU."""

import logging
from pathlib import Path

import harness

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEMS = harness.Problems("statebench", length=16, samples=24, mode="loglik")
OUT, PAGE = "results/demo", "results/demo/report.html"
NEEDS = {
    "r_trivial": "recall a value that never changes",
    "aperiodic": "keep the latest of several values",
    "soluble": "add up increments",
    "general_finite": "follow swaps",
}


def main():
    logging.basicConfig(format="%(message)s")
    logging.getLogger("harness").setLevel(logging.INFO)
    print(f"{MODEL} reads 16 updates to 8 variables, and picks the final state from five.\n")
    cells = harness.run(MODEL, PROBLEMS, out=OUT).rows
    print(f"\n{'level':16}{'it must':36}right  95% interval  chance")
    for cell in cells:
        interval = f"{cell.low:.2f}-{cell.high:.2f}"
        print(f"{cell.task:16}{NEEDS[cell.task]:36}{cell.accuracy:<7.2f}{interval:14}{cell.chance:.2f}")
    kept = " or ".join(NEEDS[cell.task] for cell in cells if cell.low > cell.chance)
    print(f"\nThis model beats chance {f'only where it must {kept}' if kept else 'at no level'}.")
    harness.Report(OUT).save_html(PAGE)
    print(f"\nThe page: {Path(PAGE).resolve().as_uri()}")
    print("Next, see what a frontier model would cost. It needs no key:")
    print("  .venv/bin/harness run --model gpt --task statebench --length 8,64,512 --dry-run")


if __name__ == "__main__":
    main()
