"""A real model on the four levels, and on the two hard ones with every copy or increment deleted from the prompt."""

import asyncio
import re
from contextlib import AsyncExitStack

import harness
from harness.backends import make_backend
from harness.scoring.score import mean_logprobs, wilson

from measure import save

MODEL, LENGTHS = "hf:HuggingFaceTB/SmolLM2-135M-Instruct", (8, 32, 128)
SAMPLES, ABLATED_SAMPLES = 20, 100
UPDATE = re.compile(r" \w+ <- (?!\d)[^;]+;")


def figures(task, length, correct, n, chance):
    interval = [round(end, 2) for end in wilson(correct, n)]
    result = {"task": task, "length": length, "correct": correct, "n": n, "interval": interval, "chance": chance}
    print(result, flush=True)
    return result


async def ablated():
    backend = make_backend(harness.Model(MODEL))
    async with AsyncExitStack() as cleanup:
        await backend.connect(cleanup)
        return [await without_updates(backend, task, n) for task in ("soluble", "general_finite") for n in LENGTHS]


async def without_updates(backend, task, length):
    rows = list(harness.sample(harness.Problems(task, length=length, samples=ABLATED_SAMPLES, mode="loglik")))
    correct = 0
    for row in rows:
        reply = await backend.loglikelihood(UPDATE.sub("", row["prompt"]), [f" {option}" for option in row["choices"]])
        means = mean_logprobs(reply)
        correct += means.index(max(means)) == row["gold"]
    chance = sum(1 / len(row["choices"]) for row in rows) / len(rows)
    return figures(task, length, correct, len(rows), round(chance, 3))


if __name__ == "__main__":
    cells = harness.run(MODEL, harness.Problems("statebench", length=LENGTHS, samples=SAMPLES, mode="loglik")).rows
    posed = [figures(cell.task, cell.length, cell.correct, cell.n, round(cell.chance, 3)) for cell in cells]
    save("ablation", {"model": MODEL, "as posed": posed, "updates deleted": asyncio.run(ablated())}, quiet=True)
