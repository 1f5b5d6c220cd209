"""Source assignments made into whole samples per CPU second, beside a Jinja loop that only renders them."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import jinja2

import harness

from measure import save

ASSIGNMENTS = 1_280_000
REPEATS, FAMILY_SAMPLES = 3, 100
SEEDS = count(1)
FAMILIES = {  # the longest default, and ten times that
    "code_trace": [(512, {}), (5120, {})],
    "hidden_swaps": [(512, {}), (5120, {})],
    "cellular": [(4, {}), (40, {})],
    "cellular wider": [(4, {"width": 20}), (4, {"width": 200})],
    "cellular published": [(4, {"protocol": "published"}), (40, {"protocol": "published"})],
    "handsup": [(4, {"difficulty": "hard"}), (40, {"difficulty": "hard"})],
    "group_word": [(40, {}), (400, {})],
}
LOOP = jinja2.Template("{% for target, source in statements %}{{ target }} <- {{ source }}; {% endfor %}")


def median_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return sorted(seconds)[REPEATS // 2]


def rate(work: Callable[[], object]) -> int:
    return int(round(ASSIGNMENTS / median_seconds(work), -4))


def cost(task: str, length: int, options: dict[str, object]) -> dict[str, object]:
    """Beside the Jinja loop's time for as much text."""
    problems = harness.Problems(task, length=length, samples=FAMILY_SAMPLES, options=options)
    lines = sum(len(row["prompt"]) for row in harness.sample(problems)) // len(LOOP.render(statements=[("TMP", "a")]))
    # Each repeat has a seed of its own, since the automata remember their latest problems.
    ours = median_seconds(lambda: deque(harness.sample(replace(problems, seed=next(SEEDS))), maxlen=0))
    loop = median_seconds(lambda: LOOP.render(statements=[("TMP", "a")] * lines))
    return {
        "length": length,
        **options,
        "ms": round(1000 * ours / FAMILY_SAMPLES, 3),
        "jinja_ratio": round(ours / loop, 1),
    }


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
    for task, sizes in FAMILIES.items():
        results[task] = {str(number): cost(task.split()[0], *size) for number, size in zip((1, 10), sizes, strict=True)}
    save("generation", results)


if __name__ == "__main__":
    main()
