"""A loopback server that speaks the OpenAI, Anthropic, Gemini and vLLM protocols, with faults on demand."""

import asyncio
import base64
import json
import re
import struct
import sys
import threading
import time
import zlib
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate

from aiohttp import web

import oracle

OUTPUT_TOKENS = 50

# Status and error object, by fault and protocol.
ERRORS = {
    "rate limit": {
        "openai": (429, {"code": "rate_limit_exceeded", "message": "Slow down"}),
        "anthropic": (429, {"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}),
        "gemini": (429, {"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota"}),
    },
    "overloaded": {
        "openai": (503, {"message": "Try later"}),
        "anthropic": (529, {"type": "overloaded_error", "message": "Overloaded"}),
        "gemini": (503, {"status": "UNAVAILABLE", "message": "The model is overloaded"}),
    },
    "server error": dict.fromkeys(["openai", "anthropic", "gemini"], (500, {"message": "Internal error"})),
    "overflow": {
        "openai": (400, {"code": "context_length_exceeded", "message": "Your input exceeds the context window"}),
        "anthropic": (400, {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum"}),
        "gemini": (400, {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}),
    },
    "turned down": {
        "openai": (400, {"code": "invalid_prompt", "message": "Invalid prompt"}),
        "anthropic": (400, {"type": "invalid_request_error", "message": "Not this one"}),
        "gemini": (400, {"status": "INVALID_ARGUMENT", "message": "Not this one"}),
    },
    "bad setting": dict.fromkeys(["openai", "anthropic", "gemini"], (400, {"message": "Unsupported effort"})),
    "not adaptive": {"anthropic": (400, {"message": "adaptive thinking is not supported on this model"})},
    "no such model": dict.fromkeys(["openai", "anthropic", "gemini"], (404, {"message": "No such model"})),
    "bad key": {
        "openai": (401, {"code": "invalid_api_key", "message": "Incorrect API key provided: {key}"}),
        "anthropic": (401, {"type": "authentication_error", "message": "invalid x-api-key {key}"}),
        "gemini": (400, {"message": "API key not valid: {key}", "details": [{"reason": "API_KEY_INVALID"}]}),
    },
    "no credit": {
        "openai": (429, {"type": "insufficient_quota", "message": "You exceeded your current quota"}),
        "anthropic": (429, {"message": "Limit reached", "details": {"error_code": "enforced_spend_limit_reached"}}),
        "gemini": (429, {"message": "Quota", "details": [{"violations": [{"quotaId": "RequestsPerDayPerModel"}]}]}),
    },
}


def tokens(text):
    """A toy tokenizer whose ids are its pieces' bytes."""
    return [int.from_bytes(piece.encode(), "big") for piece in re.findall(r"\s?\S{1,4}|\s", text)]


def untokens(ids):
    return b"".join(id.to_bytes(24, "big").lstrip(b"\0") for id in ids).decode()


def logprobs(ids):
    """Each depends on the text up to its token alone, and is low once that has stated a wrong value."""
    text = untokens(ids)
    state = oracle.run(text) if "?=" in text else {}
    wrong = [found.end() for found in re.finditer(r"(\w+) \?= (\d+)", text) if state[found[1]] != found[2]]
    ends = accumulate(len(untokens([id])) for id in ids)
    is_wrong = [end >= min(wrong, default=len(text) + 1) for end in ends]
    return [None, *(-1 - 50 * wrong - id % 97 / 1e4 for id, wrong in zip(ids[1:], is_wrong[1:], strict=True))]


def favouring_sevens(text):
    """An echo in which 7 is always the likeliest digit. Besides it, only the true token is listed."""
    words = ["<s1>", *re.findall(r" ?\w+|\s|[^\w\s]+", text)]
    rivals = [{word: -9.0, " 7": -1.0, "\n": -3.0} for word in words]
    return {"tokens": words, "top_logprobs": [None, *rivals[1:]]}


def as_stream(events):
    return "".join(f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in events)


def as_aws_frames(events):
    def checked(data):
        return data + struct.pack(">I", zlib.crc32(data))

    def frame(event):
        fields = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
        if event["type"] == "error":
            fields = {":message-type": "exception", ":exception-type": "modelStreamErrorException"}
            payload = {"message": "Failed"}
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        rest = headers + json.dumps(payload).encode()
        return checked(checked(struct.pack(">II", len(rest) + 16, len(headers))) + rest)

    return b"".join(map(frame, events))


async def moved(request):
    raise web.HTTPTemporaryRedirect("/v1/responses")


class Provider:
    def __init__(self):
        self.fault = lambda prompt, attempt: None
        self.answer = oracle.answer
        self.delay = 0
        self.retry_after = "0.05"
        self.output_tokens = OUTPUT_TOKENS
        self.window = None
        self.has_chat_template = True
        self.template_end = ""
        self.bodies, self.headers, self.paths, self.queries, self.arrivals = [], [], [], [], []
        self.attempts = Counter()
        self.in_flight = self.most_in_flight = 0
        self.batches, self.files = {}, {}
        self.batch_state = "ended"  # or "running" or "expired"
        self.batch_fault = None  # "reply lost", "refused" or "not created"
        self.downloads = []  # what spoils each of the next ones
        self.most_queued = 10**6
        self.scale_out = None  # or "stale", "short", "uncounted", "masked" or "forgetful": how it answers
        self.block, self.blocks, self.prefilled = 16, set(), 0

    def app(self):
        app = web.Application(client_max_size=1 << 28)
        app.add_routes(
            [
                web.post("/v1/responses", self.live("openai")),
                web.post("/v1/messages", self.live("anthropic")),
                web.post("/v1/models/{model}:streamGenerateContent", self.live("gemini")),
                web.post("/moved/responses", moved),
                web.post("/openai/v1/responses", self.live("openai")),
                web.post("/model/{model}/invoke-with-response-stream", self.live("anthropic", as_aws_frames)),
                web.post("/v1/projects/{place:.+}/models/{model}:streamRawPredict", self.live("anthropic")),
                web.post("/v1beta1/projects/{place:.+}/models/{model}:streamGenerateContent", self.live("gemini")),
                web.post("/v1/chat/completions", self.live("chat")),
                web.post("/{key}/v1/chat/completions", self.live("chat")),
                web.post("/v1/completions", self.completions),
                web.post("/inference/v1/generate", self.prefill),
                web.post("/tokenize", self.tokenize),
                web.get("/v1/models", self.models),
                web.get("/health", self.models),
                web.get("/v1/models/{model}", self.model),
                web.post("/v1/files", self.upload),
                web.get("/v1/files/{id}/content", self.download),
                web.get("/results/{id}", self.download),
            ]
        )
        for protocol, create, root in [
            ("openai", "/v1/batches", "/v1/batches"),
            ("anthropic", "/v1/messages/batches", "/v1/messages/batches"),
            ("gemini", "/v1/models/{model}:batchGenerateContent", None),
        ]:
            app.router.add_post(create, self.create_batch(protocol))
            if root:
                app.router.add_get(root, self.show_batches)
                app.router.add_get(root + "/{id}", self.show_batches)
        return app

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.runner = web.AppRunner(self.app(), shutdown_timeout=0.01, handler_cancellation=True, access_log=None)
        self.loop.run_until_complete(self.runner.setup())
        self.loop.run_until_complete(web.TCPSite(self.runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return self

    def stop(self):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()

    def __exit__(self, *exception):
        if self.runner.sites:
            self.stop()
        self.loop.call_soon_threadsafe(self.loop.stop)

    def take(self, protocol, body):
        """Notes a request, and gives its prompt and its fault."""
        if protocol == "gemini":
            prompt = body["contents"][-1]["parts"][0]["text"]
        else:
            prompt = body["input"] if protocol == "openai" else body["messages"][-1]["content"]
        self.bodies.append(body)
        self.arrivals.append(time.monotonic())
        self.attempts[prompt] += 1
        return prompt, self.fault(prompt, self.attempts[prompt])

    def error(self, protocol, fault, key=""):
        status, error = ERRORS[fault]["openai" if protocol == "chat" else protocol]
        error = json.loads(json.dumps(error).replace("{key}", key))
        return status, {"error": {"code": status, **error} if protocol == "gemini" else error}

    def reply(self, protocol, body, prompt, fault):
        text = {"null content": None, "half a character": "\ud83d " + self.answer(prompt)}.get(
            fault, self.answer(prompt)
        )
        used, written = len(prompt) // 3, self.output_tokens
        thought = "ANSWER: a = 0"
        if protocol == "openai":
            content = [{"type": "output_text", "text": text}] * (text is not None)
            content = [{"type": "refusal", "refusal": "No."}] if fault == "refusal" else content
            reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}]}
            return {
                "status": "incomplete" if fault == "limit" else "completed",
                "incomplete_details": {"reason": "max_output_tokens"} if fault == "limit" else None,
                "model": body["model"] + "-2026",
                "output": [reasoning, {"type": "message", "content": content}],
                "usage": {"input_tokens": used, "output_tokens": written},
            }
        if protocol == "anthropic":
            content = [{"type": "text", "text": text}] * (text is not None)
            return {
                "id": "m",
                "type": "message",
                "role": "assistant",
                "model": body["model"] + "-2026",
                "content": [{"type": "thinking", "thinking": thought, "signature": ""}, *content],
                "stop_reason": {"limit": "max_tokens", "refusal": "refusal"}.get(fault, "end_turn"),
                "usage": {"input_tokens": used, "output_tokens": written},
            }
        if protocol == "gemini":
            reason = {"limit": "MAX_TOKENS", "refusal": "SAFETY", "early end": None, "error within": "OTHER"}
            parts = [{"text": thought, "thought": True}, {"text": text}]
            return {
                "candidates": [{"content": text and {"parts": parts}, "finishReason": reason.get(fault, "STOP")}],
                "modelVersion": "gemini-2026",
                "usageMetadata": {
                    "promptTokenCount": used,
                    "candidatesTokenCount": 1,
                    "thoughtsTokenCount": written - 1,
                },
            }
        reason = {"limit": "length", "refusal": "content_filter", "early end": "abort", "error within": "error"}
        message = {"content": text, "reasoning": None if self.template_end else thought}
        return {
            "model": body["model"] + "-2026",
            "choices": [{"index": 0, "message": message, "finish_reason": reason.get(fault, "stop")}],
            "usage": {"prompt_tokens": used, "completion_tokens": written, "total_tokens": used + written},
        }

    def events(self, protocol, reply, fault):
        if protocol == "chat":
            (choice,), chunk = reply["choices"], {"model": reply["model"]}
            text = choice["message"]["content"] or ""
            for delta in ({"reasoning": choice["message"]["reasoning"]}, {"content": text[:9]}, {"content": text[9:]}):
                yield {**chunk, "choices": [{"delta": delta, "finish_reason": None}]}
            if fault == "failed":
                yield {"error": {"code": 500, "message": "Failed"}}
                return
            yield {**chunk, "choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}
            yield {**chunk, "choices": [], "usage": reply.get("usage")}
            return
        if protocol == "gemini":
            (candidate,) = reply["candidates"]
            yield {"candidates": [{"content": candidate["content"]}], "modelVersion": reply["modelVersion"]}
            failed = {"error": {"code": 500, "message": "Failed"}}
            yield (
                failed if fault == "failed" else {**reply, "candidates": [{"finishReason": candidate["finishReason"]}]}
            )
            return
        if protocol == "openai":
            yield {"type": "response.created", "response": {"status": "in_progress"}}
            yield {"type": "response.output_text.delta", "delta": "ANSWER"}
            if fault == "error within":
                yield {"type": "error", "code": "server_error", "message": "Failed"}
            elif fault == "failed":
                yield {"type": "response.failed", "response": {"status": "failed", "error": {"code": "server_error"}}}
            elif fault != "early end":
                yield {"type": f"response.{reply['status']}", "response": reply}
            return
        yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            kind = block["type"]
            yield {"type": "content_block_start", "index": index, "content_block": {**block, kind: ""}}
            yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: block[kind]}}
            yield {"type": "content_block_stop", "index": index}
        if fault in ("error within", "failed"):
            yield {"type": "error", "error": {"type": "overloaded_error" if fault == "failed" else "api_error"}}
        elif fault != "early end":
            yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply.get("usage")}
            yield {"type": "message_stop"}

    def live(self, protocol, encode=lambda events: as_stream(events).encode()):
        async def handle(request):
            body = await request.json()
            self.headers.append(dict(request.headers))
            self.queries.append(request.query)
            self.paths.append(request.path)
            prompt, fault = self.take(protocol, body)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            try:
                await asyncio.sleep(60 if fault == "silence" else self.delay)
            finally:
                self.in_flight -= 1
            if fault in ERRORS:
                key = "".join(
                    request.headers.get(name, "")
                    for name in ("authorization", "x-api-key", "x-goog-api-key", "api-key")
                )
                status, error = self.error(protocol, fault, key)
                headers = {"Retry-After": self.retry_after} if fault == "rate limit" else {}
                return web.json_response(error, status=status, headers=headers)
            if self.window and len(prompt) // 3 + body.get("max_tokens", 1) > self.window:
                message = f"This model's maximum context length is {self.window} tokens. Your prompt is over that."
                return web.json_response({"error": {"message": message}}, status=400)
            if fault == "dropped":
                request.transport.abort()
            if fault in ("not json", "wrong shape"):
                return web.Response(
                    text="<html>" if fault == "not json" else '{"choices": 3}', content_type="application/json"
                )
            reply = self.reply(protocol, {**request.match_info, **body}, prompt, fault)
            if body.get("stream") or "model" in request.match_info:
                text, kind = encode(self.events(protocol, reply, fault)), "text/event-stream"
            else:
                text, kind = json.dumps(reply).encode(), "application/json"
            if fault not in ("dropped midway", "dropped at the end"):
                return web.Response(body=text, content_type=kind)
            response = web.StreamResponse(headers={"Content-Type": kind})
            await response.prepare(request)
            await response.write(text[: len(text) // 2 if fault == "dropped midway" else None])
            await asyncio.sleep(0.1)
            request.transport.abort()
            return response

        return handle

    async def models(self, request):
        return web.json_response({"data": [{"id": "served", "max_model_len": self.window}]})

    async def model(self, request):
        return web.json_response({"id": request.match_info["model"], "max_input_tokens": 10**6, "max_tokens": 64_000})

    async def tokenize(self, request):
        body = await request.json()
        if "prompt" in body:
            return web.json_response({"tokens": tokens(body["prompt"]), "max_model_len": self.window})
        if not self.has_chat_template:
            return web.json_response({"error": {"message": "you must provide a chat template"}}, status=400)
        return web.json_response({"tokens": [1], "token_strs": ["user", ".", "assistant", *self.template_end]})

    async def completions(self, request):
        """A base model that knows the answer."""
        body = await request.json()
        self.bodies.append(body)
        assert len(body["prompt"]) + body["max_tokens"] <= (self.window or 10**9)
        text = untokens(body["prompt"])
        state = oracle.run(text)
        if body.get("logprobs") == 20:
            return web.json_response({"choices": [{"logprobs": favouring_sevens(text)}]})
        if body.get("echo"):
            self.prefilled += len(body["prompt"])
            choice = {"logprobs": {"token_logprobs": logprobs(body["prompt"])}}
        else:
            whole = " ".join(f"{name} ?= {value};" for name, value in sorted(state.items()) if name != "TMP")
            choice = {"text": whole.removeprefix("a ?=") + " a <- 1; b <", "finish_reason": "length"}
        return web.json_response({"choices": [choice]})

    async def prefill(self, request):
        """As vLLM does, it caches whole blocks. Its stale memory names the right token."""
        if not self.scale_out:
            return web.json_response({"error": {"message": "Scale-out endpoints are disabled."}}, status=403)
        body = await request.json()
        ids = body["token_ids"]
        blocks = [(body.get("cache_salt"), *ids[:end]) for end in range(self.block, len(ids), self.block)]
        cached = self.block * sum(block in self.blocks for block in blocks)
        self.blocks.update(blocks)
        self.prefilled += len(ids) - cached
        if fault := len(ids) > 2 and self.fault(untokens(ids), 0):
            return web.json_response(self.error("openai", fault)[1], status=500)
        figures = [0.0] * (cached + 1) + logprobs(ids)[cached + 1 :]
        if cached and self.scale_out == "forgetful":  # as a hybrid that loses its state
            figures = [figure - 2 for figure in figures]
        entries = [{id: {"logprob": figure}} for id, figure in zip(ids, figures, strict=True)]
        usage = {"prompt_tokens_details": None if self.scale_out == "uncounted" else {"cached_tokens": cached}}
        shown = entries[cached + 1 :] if self.scale_out == "short" else entries[1:]
        forced = body["sampling_params"].get("allowed_token_ids")
        figure = 0.0 if self.scale_out == "masked" else logprobs(ids + (forced or []))[-1]
        choice = {"token_ids": forced or [1], "logprobs": forced and {"content": [{"logprob": figure}]}}
        return web.json_response({"prompt_logprobs": [None, *shown], "usage": usage, "choices": [choice]})

    async def upload(self, request):
        id = f"file-{len(self.files)}"
        self.files[id] = (await request.post())["file"].file.read().decode()
        return web.json_response({"id": id})

    async def download(self, request):
        spoil = self.downloads.pop() if self.downloads else str
        return web.Response(text=spoil(self.files[request.match_info["id"]]))

    def create_batch(self, protocol):
        async def handle(request):
            body = await request.json()
            fault, self.batch_fault = self.batch_fault, None
            if fault in ("refused", "not created"):
                status, error = self.error(protocol, "no credit" if fault == "refused" else "server error")
                return web.json_response(error, status=status)
            if protocol == "openai":
                lines = map(json.loads, self.files[body["input_file_id"]].splitlines())
                requests, label = {line["custom_id"]: line["body"] for line in lines}, body["metadata"]
            elif protocol == "anthropic":
                requests, label = {line["custom_id"]: line["params"] for line in body["requests"]}, None
            else:
                lines = body["batch"]["inputConfig"]["requests"]["requests"]
                requests, label = (
                    {line["metadata"]["key"]: line["request"] for line in lines},
                    body["batch"]["displayName"],
                )
            id = f"batch{len(self.batches)}"
            if len(requests) > self.most_queued:
                error = {"code": 400, "message": "That is more than you may queue"}
                if protocol != "openai":
                    return web.json_response({"error": error}, status=400)
                self.batches[id] = {"id": id, "status": "failed", "errors": {"data": [error]}}
                return web.json_response({"id": id})
            outcomes = [(key, inner, *self.take(protocol, inner)) for key, inner in reversed(requests.items())]
            self.batches[id] = {"outcomes": outcomes, "label": label, "created": datetime.now(UTC).isoformat()}
            if fault:
                await asyncio.sleep(60 if fault == "silence" else 0)
                request.transport.abort()
            return web.json_response(self.batch(protocol, id))

        return handle

    async def show_batches(self, request):
        # OpenAI and Gemini use the same path.
        keys = {"x-goog-api-key": "gemini", "anthropic-version": "anthropic", "authorization": "openai"}
        protocol = next(protocol for header, protocol in keys.items() if header in request.headers)
        if id := request.match_info.get("id"):
            return web.json_response(self.batch(protocol, id))
        listed = [self.batch(protocol, id) for id in reversed(self.batches)]
        return web.json_response(
            {"operations": listed} if protocol == "gemini" else {"data": listed, "has_more": False}
        )

    def batch(self, protocol, id):
        batch, running = self.batches[id], self.batch_state == "running"
        if "errors" in batch:
            return batch
        done = batch["outcomes"][:: 2 if self.batch_state == "expired" else 1]
        good = [(key, self.reply(protocol, *outcome)) for key, *outcome in done if outcome[-1] not in ERRORS]
        bad = [(key, *self.error(protocol, fault)) for key, _, _, fault in done if fault in ERRORS]

        def file(name, lines):
            self.files[name] = "".join(json.dumps(line) + "\n" for line in lines)
            return name if lines and not running else None

        if protocol == "openai":
            results = [{"custom_id": key, "response": {"status_code": 200, "body": body}} for key, body in good]
            errors = [{"custom_id": key, "response": {"status_code": code, "body": body}} for key, code, body in bad]
            status = {"running": "in_progress", "ended": "completed"}.get(self.batch_state, "expired")
            files = {"output_file_id": file(f"{id}-out", results), "error_file_id": file(f"{id}-errors", errors)}
            return {"id": id, "status": status, "metadata": batch["label"], **files}
        if protocol == "anthropic":
            results = {key: {"type": "expired"} for key, *_ in batch["outcomes"]}
            results |= {key: {"type": "succeeded", "message": body} for key, body in good}
            results |= {
                key: {"type": "errored", "error": {"error": {"type": "api_error", **e["error"]}}} for key, _, e in bad
            }
            name = file(id, [{"custom_id": key, "result": result} for key, result in results.items()])
            counts = {"processing": len(results), "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0}
            return {
                "id": id,
                "created_at": batch["created"],
                "request_counts": counts,
                "processing_status": "in_progress" if running else "ended",
                "results_url": f"{self.url}/results/{name}",
            }
        results = [{"metadata": {"key": key}, "response": body} for key, body in good]
        for key, code, body in bad:
            results.append(
                {
                    "metadata": {"key": key},
                    "error": {"code": 3 if code == 400 else 13, "message": body["error"]["message"]},
                }
            )
        state = {"running": "RUNNING", "ended": "SUCCEEDED"}.get(self.batch_state, "EXPIRED")
        output = {} if running else {"output": {"inlinedResponses": {"inlinedResponses": results}}}
        return {
            "name": f"batches/{id}",
            "metadata": {"displayName": batch["label"], "state": f"BATCH_STATE_{state}", **output},
        }


if __name__ == "__main__":  # stands in for `vllm serve served --host HOST --port PORT`
    web.run_app(Provider().app(), host=sys.argv[4], port=int(sys.argv[6]))
