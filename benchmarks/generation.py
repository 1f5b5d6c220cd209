"""Source assignments made into whole samples per CPU second, beside a Jinja loop that only renders them."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import jinja2

import harness

from measure import save

ASSIGNMENTS = 1_280_000
REPEATS = 3
LOOP = jinja2.Template("{% for target, source in statements %}{{ target }} <- {{ source }}; {% endfor %}")


def rate(work: Callable[[], object]) -> int:
    """The median of a few runs."""
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return int(round(ASSIGNMENTS / sorted(seconds)[REPEATS // 2], -4))


def make(task: str, length: int, format: str) -> None:
    deque(harness.sample(harness.Problems(task, length=length, samples=ASSIGNMENTS // length, format=format)), maxlen=0)


def render_only(length: int) -> None:
    statements = [("TMP", "a")] * length
    for _ in range(4 * ASSIGNMENTS // length):
        LOOP.render(statements=statements)


def main() -> None:
    results = {}
    for length in (256, 64_000):
        rates = {
            "general finite": rate(partial(make, "general_finite", length, "code")),
            "soluble": rate(partial(make, "soluble", length, "code")),
            "all four levels": rate(partial(make, "statebench", length, "code")),
            "all four levels, rooms": rate(partial(make, "statebench", length, "rooms")),
            "Jinja loop, four times": rate(partial(render_only, length)),
        }
        results[f"length {length}"] = {
            **rates,
            "ratio": round(rates["all four levels"] / rates["Jinja loop, four times"], 2),
        }
    save("generation", results)


if __name__ == "__main__":
    main()
