"""OpenAI, through the Responses and Batch APIs."""

import json
import math
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

import httpx2
import msgspec
import openai
from msgspec import Struct

from harness.backends.base import Batches, Request, as_dicts, given
from harness.backends.faults import Broken, Fault, Invalid, attempted, fault_of
from harness.backends.hosted import DEAD_CONNECTION, ErrorParts, Hosted
from harness.backends.params import merged
from harness.backends.secrets import require_key
from harness.backends.streams import watching
from harness.backends.transport import Transport
from harness.backends.usage import cost, tokens
from harness.core import Reply, Status

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
INCOMPLETE: dict[str | None, Status] = {
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
}


class Content(Struct):
    text: str | None = None
    refusal: str | None = None


class Item(Struct):
    type: str
    phase: str | None = None
    content: list[Content] | None = None
    summary: list[Content] | None = None


class Response(Struct):
    status: str | None = None
    output: list[Item] | None = None
    model: str | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: dict[str, Any] | None = None


class OpenAI(Hosted):
    provider = "openai"
    home = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    reserved = frozenset({"model", "input", "instructions", "max_output_tokens", "stream", "background", "truncation"})

    takes_cache_options = True
    redirects = True  # whether to follow them

    async def connect(self, cleanup: AsyncExitStack) -> None:
        ssl = httpx2.create_ssl_context()
        http = openai.DefaultAioHttpClient(event_hooks=self.event_hooks, verify=ssl)
        self.client = await cleanup.enter_async_context(self.new_client(http_client=http, **self.client_settings))
        # The SDK says where requests go and as whom. Sending them through it too would double a run's CPU time.
        headers = {**self.client.auth_headers, **self.client.default_headers}
        url = self.url.with_query({name: str(value) for name, value in self.client.default_query.items()})
        sent = {name: value for name, value in headers.items() if isinstance(value, str)}
        transport = Transport(
            url, sent, self.model, ssl, self.model.timeout or DEAD_CONNECTION, redirects=self.redirects
        )
        self._http = await cleanup.enter_async_context(transport)

    def new_client(self, **settings: Any) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(api_key=require_key("OPENAI_API_KEY"), **settings)

    def body(self, request: Request) -> dict[str, Any]:
        items = [item for message in request.messages for item in message.native or as_dicts([message])]
        messages = items if items[1:] else request.prompt
        body: dict[str, Any] = {"model": self.name, "input": messages, "max_output_tokens": request.limit}
        body |= {"store": False} | self.sampling | given(instructions=self.model.system)
        if self.model.effort:
            body["reasoning"] = {"effort": self.model.effort}
        # Outside a conversation no two prompts are alike, so the cache would only add a quarter to their price.
        if request.growing:
            body |= {"prompt_cache_key": request.episode} if self.whole_to == math.inf else {}
        elif self.takes_cache_options and _has_cache_options(self.name):
            body["prompt_cache_options"] = {"mode": "explicit"}
        return merged(body, self.params)

    async def ask(self, request: Request) -> Reply:
        body, response = {**self.body(request), "stream": True}, None
        path = f"{self.url.path.rstrip('/')}/responses"
        try:
            async with watching(self.model) as watch, self._http.exchange(path, body) as stream:
                async for data in self._http.events(stream):
                    event = {} if data == b"[DONE]" else json.loads(data)
                    if (kind := event.get("type", "")) == "error" or event.get("error"):
                        raise fault_of(None, event)
                    if kind in LAST_EVENTS:
                        response = {"status": kind.removeprefix("response."), **event["response"]}
                        watch.finish()
                    elif event.get("delta") or kind.startswith("response.output_item"):
                        watch.progress()
        except Invalid as error:
            field = "prompt_cache_options"
            if field not in body or field in self.params or field not in str(error):
                raise
            self.takes_cache_options = False
            return await self.ask(request)
        if not response:
            raise Broken("The stream ended before the reply did.")
        return read_response(response)

    def error_parts(self, error: Exception) -> ErrorParts | None:
        if isinstance(error, openai.APIStatusError):
            return error.status_code, error.body, error.response.headers
        return None

    def batches(self) -> Batches | None:
        return OpenAIBatches(self)


def _has_cache_options(name: str) -> bool:
    """A batch cannot learn this from an error in time, as a live request does."""
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", name)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= (5, 6))


def read_response(raw: Any) -> Reply:
    response = msgspec.convert(raw, Response)
    said: list[str] = []
    thought: list[str] = []
    declined = []
    for item in response.output or []:
        parts = (item.content or []) + (item.summary or [])
        text = "".join(part.text or "" for part in parts)
        (said if item.type == "message" and item.phase != "commentary" else thought).append(text)
        declined += [part.refusal for part in parts if part.refusal is not None]
    reason = (response.incomplete_details or {}).get("reason")
    status = "ok" if response.status == "completed" else INCOMPLETE.get(reason)
    cache = response.usage.get("input_tokens_details") if isinstance(response.usage, dict) else None
    # Nothing is stored on the server, so reasoning can go back only in its sealed form.
    sealed = [bool(item.get("encrypted_content")) for item in raw.get("output") or [] if item["type"] == "reasoning"]
    reply = Reply(
        "refused" if declined else status or "error",
        "\n".join(said),
        "\n".join(thought),
        input_tokens=tokens(response.usage, "input_tokens"),
        output_tokens=tokens(response.usage, "output_tokens"),
        cost=cost(response.usage),
        cache_read_tokens=tokens(cache, "cached_tokens") or 0,
        cache_write_tokens=tokens(cache, "cache_write_tokens") or 0,
        native=raw["output"] if sealed and all(sealed) else [],
        model=response.model or "",
        detail=" ".join(declined) or str(reason or ""),
    )
    if not status:
        fault = fault_of(None, response.error or f"The response is {response.status} ({reason}).")
        fault.partial = reply
        raise fault
    return reply


class OpenAIBatches:
    most_requests = 50_000
    most_bytes = 200_000_000

    def __init__(self, backend: OpenAI) -> None:
        self.backend = backend

    async def submit(self, label: str, requests: dict[str, Request]) -> str:
        lines = msgspec.json.Encoder().encode_lines(
            {"custom_id": key, "method": "POST", "url": "/v1/responses", "body": self.backend.body(request)}
            for key, request in requests.items()
        )
        with self.backend.faults():
            file = await self.backend.client.files.create(file=(f"{label}.jsonl", lines), purpose="batch")
            batch = await self.backend.client.batches.create(
                input_file_id=file.id, endpoint="/v1/responses", completion_window="24h", metadata={"harness": label}
            )
            return batch.id

    async def find(self, label: str, since: float, size: int, known: set[str]) -> str | None:
        with self.backend.faults():
            async for batch in self.backend.client.batches.list(limit=100):
                if (batch.metadata or {}).get("harness") == label:
                    return batch.id
        return None

    async def has_ended(self, job: str) -> bool:
        with self.backend.faults():
            batch = await self.backend.client.batches.retrieve(job)
            return batch.status in ("completed", "failed", "expired", "cancelled")

    async def results(self, job: str) -> AsyncIterator[tuple[str, Reply | Fault]]:
        with self.backend.faults():
            batch = await self.backend.client.batches.retrieve(job)
            if batch.status != "completed":
                causes = [f"{error.code}: {error.message}" for error in (batch.errors and batch.errors.data) or []]
                yield (
                    "",
                    (Invalid if batch.status == "failed" else Fault)(" ".join(causes[:3]) or f"It {batch.status}."),
                )
            for file in filter(None, [batch.output_file_id, batch.error_file_id]):
                lines = (await self.backend.client.files.content(file)).content.splitlines()
                garbled = not lines
                for line in filter(bytes.strip, lines):
                    try:
                        result = json.loads(line)
                        yield result["custom_id"], attempted(_read_result, result)
                    except (ValueError, KeyError, TypeError):  # It must not hold up the rest.
                        garbled = True
                if garbled:
                    raise Broken("The batch's results came garbled.")


def _read_result(result: dict[str, Any]) -> Reply:
    response = result.get("response") or {}
    if response.get("status_code") == 200:
        return read_response(response["body"])
    raise fault_of(response.get("status_code", 500), result.get("error") or response.get("body"))
