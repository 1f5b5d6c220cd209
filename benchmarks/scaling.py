"""Each task, format, backend and command at a usual size and at ten times that: the whole process's CPU and memory."""

import json
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing import Pool
from pathlib import Path

from harness.report.text import table
from harness.tasks import FAMILIES, LEVELS

import loopback
from measure import BIN, Cost, process_cost, save

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from providers import Provider  # noqa: E402  (It has batches and vLLM's routes, and is slower than `loopback`.)

MOCK = "harness run --model mock --samples 20"
MANY = "--task soluble --length 37 --samples {n}"
STORED = f"harness run --model mock:noisy {MANY}"
EXPORTED = f"harness export problems.jsonl {MANY}"
TRAINED = "harness train --task aperiodic --arch gdn-neg --steps 3 --out model"
KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "unused")
CALLS = {
    "run": "harness.run('mock:noisy', many)",
    "draws": "harness.run('mock:noisy', harness.Problems('soluble', length=37, draws=n))",
    "turns": "harness.run('mock', harness.Problems('soluble', length=8 * n, samples=4, chunk=8, ask='every'))",
    "experiment": "harness.run(harness.Experiment(model='mock', task='soluble', length=37, seed=range(n)))",
    "grade": "[harness.grade(row, row['answer']) for row in list(harness.sample('statebench')) * (n // 400)]",
}


def cases(address: str, full: str) -> Iterator[tuple[str, int, str, str]]:
    """A name, the usual size n, what to time, and what to run before that."""
    for task in (*LEVELS, *FAMILIES):
        size = 3001 if task in LEVELS else 37 if task.lengths[-1] == 4 else 701
        yield f"{task.name}, length", size, f"{MOCK} --task {task.name} --length {{n}}", ""
    long = "--task general_finite --length {n}"
    for format in LEVELS[0].formats[1:]:
        yield f"format {format}, length", 3001, f"{MOCK} {long} --format {format} --set values=12", ""
    for flag in ("--mode choice", "--mode loglik", "--set filler=hard", "--set protocol=published"):
        yield f"{flag}, length", 3001, f"{MOCK} {long} {flag}", ""
    yield "variables", 25, f"{MOCK} --task general_finite --length 3001 --set values=300 --set variables={{n}}", ""
    yield "cellular, width", 90, f"{MOCK} --task cellular --set width={{n}}", ""

    for model, path in {"compatible:m": "/v1", "gpt": "/v1", "claude": "", "gemini": ""}.items():
        budget = "" if ":" in model else "--budget 1000"
        yield f"{model}, samples", 300, f"harness run --model {model} --base-url {address}{path} {budget} {MANY}", ""
    for model in ("gpt", "claude", "gemini"):
        url = full + "/v1" * (model == "gpt")
        yield (
            f"{model} --batch, samples",
            300,
            f"harness run --model {model} --base-url {url} --batch --budget 9999 {MANY}",
            "",
        )
    vllm = f"harness run --model vllm:served --base-url {full}"
    yield "vllm:, samples", 300, f"{vllm} {MANY}", ""
    yield "vllm:, loglik, samples", 30, f"{vllm} --mode loglik {MANY}", ""
    yield "vllm:, loglik, length", 301, f"{vllm} --mode loglik --samples 2 {long}", ""
    yield "dataset, rows", 3000, f"{MOCK} --task dataset --set source=rows.jsonl", ""
    for flags in ("--ask every", "--ask every --history last"):
        yield f"conversation {flags}, length", 701, f"{MOCK} {long} --chunk 8 {flags}", ""
    served = f"harness run --model compatible:m --base-url {address}/v1"
    yield "conversation, compatible:, length", 701, f"{served} {long} --samples 4 --chunk 8", ""
    yield "draws", 30, "harness run --model mock:noisy --task soluble --length 37 --draws {n}", ""
    yield "experiment, runs", 30, "harness run --config grid.toml", ""
    yield "python:, samples", 3000, f"harness run --model python:echo:answer {MANY}", ""
    checkpoint = "harness run --model checkpoint:model --task aperiodic"
    yield "checkpoint:, length", 3001, f"{checkpoint} --mode generate --length {{n}}", TRAINED
    yield (
        "registers, length",
        3001,
        f"{checkpoint} --mode generate --length {{n}}",
        TRAINED.replace("gdn-neg", "registers"),
    )
    yield "checkpoint:, loglik, samples", 100, f"{checkpoint} --length 37 --samples {{n}}", TRAINED
    yield (
        "hf:, loglik, samples",
        2,
        f"harness run --model hf:HuggingFaceTB/SmolLM2-135M-Instruct --mode loglik {MANY}",
        "",
    )

    yield "run, samples", 3000, STORED, ""
    yield "run again, samples", 3000, STORED, STORED
    yield "run --dry-run, samples", 3000, f"harness run --model gpt --dry-run {MANY}", ""
    yield "horizon, longest", 6400, "harness horizon --model mock --task statebench --length 8,{n}", ""
    yield "sample, samples", 3000, f"harness sample --json {MANY}", ""
    yield "audit, samples", 300, f"harness audit {MANY}", ""
    yield "audit, length", 701, f"harness audit --samples 20 {long}", ""
    yield "export, samples", 3000, EXPORTED, ""
    yield "export Parquet, samples", 3000, EXPORTED.replace(".jsonl", ".parquet"), ""
    yield "score, samples", 3000, "harness score replies.jsonl --problems problems.jsonl", EXPORTED
    for flag in ("--json", "--table samples --csv", "--figure figure.png", "--html page.html"):
        yield f"report {flag}, samples", 3000, f"harness report {flag}", STORED
    yield "show, samples", 3000, "harness show", STORED
    yield "train, steps", 50, "harness train --task aperiodic --restarts 0 --steps {n}", ""

    yield "train registers, steps", 50, "harness train --task statebench --arch registers --steps {n}", ""
    yield "study, steps", 20, "harness study statebench --only gdn,aperiodic --samples 2 --steps {n} --workers 1", ""
    yield "export --solution, length", 701, f"harness export problems.jsonl --solution {long}", ""

    for call, size in {"run": 3000, "draws": 30, "turns": 100, "experiment": 30, "grade": 10_000}.items():
        yield f"Python, {call}", size, f"python call_{call}.py", ""
    served = (
        f"--model local-chat-completions --model_args model=m,num_concurrent=32,base_url={address}/v1/chat/completions"
    )
    plugin = f"harness lm-eval {served} --apply_chat_template --tasks statebench_soluble_32"
    yield "lm-eval plugin, samples", 300, plugin + ' --metadata {"statebench":{"samples":{n}}}', ""


def cost(size: int, timed: str, before: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:

        def run(line: str) -> Cost:
            return process_cost(f"{BIN}/{line}".replace("{n}", str(size)).split(), folder, KEYS)

        Path(folder, "echo.py").write_text(f"def answer(prompt):\n    return {loopback.ANSWER!r}")
        many = f"harness.Problems('soluble', length=37, samples={size})"
        for name, call in CALLS.items():
            Path(folder, f"call_{name}.py").write_text(f"import harness\nn, many = {size}, {many}\n{call}")
        if "grid.toml" in timed:
            Path(folder, "grid.toml").write_text(
                f"model = 'mock'\ntask = 'soluble'\nlength = 37\nseed = {[*range(size)]}"
            )
        if "rows.jsonl" in timed:
            row = json.loads((TESTS / "fixtures/published-rows.jsonl").read_text().partition("\n")[0])
            rows = (
                json.dumps(row | {name: f"{number:024}" for name in row if name.endswith("id")})
                for number in range(size)
            )
            with Path(folder, "rows.jsonl").open("w") as file:
                file.writelines(f"{line}\n" for line in rows)
        if before:
            run(before)
        if before == EXPORTED:
            with Path(folder, "problems.jsonl").open() as rows, Path(folder, "replies.jsonl").open("w") as replies:
                for row in map(json.loads, rows):
                    print(json.dumps({"id": row["id"], "reply": row["answer"]}), file=replies)
        return run(timed)


def start_provider() -> str:
    provider = Provider().__enter__()
    provider.scale_out = "stale"
    return provider.url


def main() -> None:
    """Arguments keep only the cases whose names hold one of them, and leave the others' results as they are."""
    lines, results = [["work, n", "n", "CPU s", "MB", "at 10n: CPU s", "MB", "growth"]], {}
    # The provider keeps every request, and a child's peak memory would count that of this process.
    address, provider = loopback.start(), Pool(1)
    for name, size, timed, before in cases(address, provider.apply(start_provider)):
        if any(word in name for word in sys.argv[1:] or [""]):
            print(f"Measuring {name}.", file=sys.stderr)
            small, large = (cost(n, timed, before) for n in (size, 10 * size))
            results[name] = {"n": size, "usual": small._asdict(), "ten_times": large._asdict()}
            figures = [text for each in (small, large) for text in (f"{each.cpu_seconds:.1f}", str(each.peak_mb))]
            lines.append([name, f"{size:,}", *figures, f"{large.cpu_seconds / small.cpu_seconds:.1f}x"])
    print(table(lines, width=None))
    kept = json.loads((Path(__file__).parent / "results/scaling.json").read_bytes())["results"] if sys.argv[1:] else {}
    save("scaling", kept | results, quiet=True)


if __name__ == "__main__":
    main()
