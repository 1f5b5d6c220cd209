"""Two pipelines for `--model python:`, in the code format. Each asks a Chat Completions server for help.

export OPENAI_BASE_URL=http://localhost:8000/v1 OPENAI_API_KEY=unused PIPELINE_MODEL=my-model
harness run --model python:examples.pipelines:chunked --task statebench
"""

import os
import re

from openai import AsyncOpenAI

from harness import read_answer

STATEMENT = re.compile(r"(?<!executed: )\b\w+ <- [^;]+;")
CHUNK = 32


async def ask(rules: str, statements: list[str], names: list[str]) -> dict[str, str]:
    form = "; ".join(f"{name} = <value>" for name in names)
    question = f"{rules}\n\n{' '.join(statements)}\n\nEnd your reply with one line in this form:\nANSWER: {form}"
    async with AsyncOpenAI() as client:
        response = await client.chat.completions.create(
            model=os.environ["PIPELINE_MODEL"], messages=[{"role": "user", "content": question}]
        )
    return read_answer(response.choices[0].message.content or "", names)


def as_answer(state: dict[str, str]) -> str:
    return "ANSWER: " + "; ".join(f"{name} = {value}" for name, value in state.items())


async def chunked(prompt: str) -> str:
    """Feeds the trace in chunks, each led by a summary of the state so far."""
    rules, statements = prompt.partition("\n")[0], STATEMENT.findall(prompt)
    state: dict[str, str] = {}
    for start in range(0, len(statements), CHUNK):
        steps = [f"{name} <- {value};" for name, value in state.items()] + statements[start : start + CHUNK]
        state = await ask(rules, steps, sorted({step.split()[0] for step in steps}))
    return as_answer(state)


async def retrieved(prompt: str) -> str:
    """Asks about each variable alone, with only the statements that mention it."""
    rules, statements = prompt.partition("\n")[0], STATEMENT.findall(prompt)
    state: dict[str, str] = {}
    for name in re.findall(r"(\w+) = <value>", prompt):
        state |= await ask(rules, [step for step in statements if re.search(rf"\b{name}\b", step)], [name])
    return as_answer(state)
