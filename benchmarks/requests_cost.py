"""The whole process's CPU time and memory against a loopback server that answers at once, beside lm-eval's."""

import json
import multiprocessing
import socket
import tempfile
from pathlib import Path

from aiohttp import web

from measure import BIN, Cost, process_cost, save

ANSWER = "ANSWER: a = 1; b = 2; c = 3; d = 4; e = 5; f = 6; g = 7; h = 8"
WORKLOADS = {"1 sample": (8, 1), "2,000 short samples": (8, 2000), "100 prompts of 1 MB": (107_000, 100)}
CONCURRENCY = 32

# A plain lm-eval task on the same prompts, so that none of our code is timed as the peer's.
PEER_TASK = """\
task: peer
dataset_path: parquet
dataset_kwargs: {data_files: {test: problems.parquet}}
test_split: test
output_type: generate_until
doc_to_text: prompt
doc_to_target: answer
generation_kwargs: {until: []}
metric_list: [{metric: exact_match}]
"""


def serve(listener: socket.socket) -> None:
    async def chat(request: web.Request) -> web.Response:
        usage = {"prompt_tokens": len(await request.read()) // 2, "completion_tokens": 40}
        choice = {"index": 0, "message": {"content": ANSWER}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    async def responses(request: web.Request) -> web.Response:
        usage = {"input_tokens": len(await request.read()) // 2, "output_tokens": 40}
        output = [{"type": "message", "content": [{"type": "output_text", "text": ANSWER}]}]
        event = {"type": "response.completed", "response": {"output": output, "usage": usage}}
        return web.Response(text=f"data: {json.dumps(event)}\n\n", content_type="text/event-stream")

    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/v1/responses", responses)])
    web.run_app(app, sock=listener, print=None, access_log=None)


def measure(url: str, length: int, samples: int) -> dict[str, Cost]:
    problems = f"--task general_finite --length {length} --samples {samples}".split()
    flags = f"--base-url {url} --concurrency {CONCURRENCY} --budget 1000".split()
    peer = f"model=m,base_url={url}/chat/completions,num_concurrent={CONCURRENCY}"
    peer_flags = "--tasks peer --include_path . --apply_chat_template --log_samples --output_path peer".split()  # noqa: SIM905
    commands = {
        "compatible": [f"{BIN}/harness", "run", "--model", "compatible:m", *flags, *problems],
        "openai": [f"{BIN}/harness", "run", "--model", "gpt", *flags, *problems],
        "lm-eval": [f"{BIN}/lm_eval", "--model", "local-chat-completions", "--model_args", peer, *peer_flags],
    }
    with tempfile.TemporaryDirectory() as folder:
        process_cost([f"{BIN}/harness", "export", "problems.parquet", *problems], folder)
        Path(folder, "peer.yaml").write_text(PEER_TASK)
        environment = {"OPENAI_API_KEY": "unused", "HF_HOME": folder, "HF_HUB_OFFLINE": "1"}
        return {name: process_cost(command, folder, environment) for name, command in commands.items()}


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=[listener], daemon=True).start()
    results = {}
    for name, size in WORKLOADS.items():
        costs = measure(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", *size)
        peer = costs["lm-eval"].cpu_seconds
        results[name] = {
            tool: {**cost._asdict(), "times_faster": round(peer / cost.cpu_seconds, 1)} for tool, cost in costs.items()
        }
    save("requests_cost", results)


if __name__ == "__main__":
    main()
