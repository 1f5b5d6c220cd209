"""Whether a checkpoint solves soluble by counting: its score once every increment is replaced by a random one.

python benchmarks/soluble_route.py CHECKPOINT
"""

import re
import sys
from pathlib import Path
from random import Random

import torch

import harness
from harness.models.decode import as_reply, write
from harness.models.saved import load_network, read_config
from harness.models.tokenizer import Tokenizer, opened, split


@torch.inference_mode()
def main(folder):
    config, random = read_config(folder), Random(0)
    network, tokenizer = load_network(folder, config).eval(), Tokenizer(config.words)
    problems = harness.Problems("soluble", length=256, samples=100, mode="generate", options=config.problems.options)
    rows = list(harness.sample(problems, chat=False))

    def is_right(prompt, answer):
        tokens = torch.tensor([tokenizer.encode(split(opened(prompt)))])
        return as_reply(tokenizer, write(network, tokens, 64)[0].tolist()).text == answer

    def scrambled(prompt):
        return re.sub(r"\+ \d+", lambda _: f"+ {random.randrange(problems.tasks[0].values)}", prompt)

    for name, change in {"as posed": str, "with random increments": scrambled}.items():
        right = sum(is_right(change(row["prompt"]), row["answer"]) for row in rows)
        print(f"The posed problem's answer, {name}: {right} of {len(rows)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
