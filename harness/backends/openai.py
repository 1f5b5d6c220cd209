"""OpenAI, through the Responses and Batch APIs."""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from typing import Any

import msgspec
import openai
from msgspec import Struct

from harness.backends.base import Batches, Request
from harness.backends.faults import Broken, Fatal, Fault, refusal
from harness.backends.hosted import STREAM_TIMEOUT, ErrorParts, Hosted, attempted
from harness.backends.secrets import require_key
from harness.core import Reply, Status

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
INCOMPLETE: dict[str | None, Status] = {
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
}


class Part(Struct):
    text: str | None = None
    refusal: str | None = None


class Item(Struct):
    type: str
    phase: str | None = None
    content: list[Part] | None = None
    summary: list[Part] | None = None


class Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Response(Struct):
    status: str | None = None
    output: list[Item] | None = None
    model: str = ""
    usage: Usage | None = None
    error: dict[str, Any] | None = None
    incomplete_details: dict[str, str | None] | None = None


class OpenAI(Hosted):
    provider = "openai"
    home = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    takes_cache_options = True

    async def connect(self, cleanup: AsyncExitStack) -> None:
        client = openai.AsyncOpenAI(
            api_key=require_key("OPENAI_API_KEY"),
            base_url=str(self.url),
            max_retries=0,
            timeout=openai.Timeout(self.model.timeout or STREAM_TIMEOUT, connect=5),
            http_client=openai.DefaultAioHttpClient(),
        )
        self.client = await cleanup.enter_async_context(client)

    def body(self, request: Request) -> dict[str, Any]:
        body = {"model": self.name, "input": request.prompt, "max_output_tokens": request.limit, "store": False}
        if self.model.effort:
            body["reasoning"] = {"effort": self.model.effort}
        # No two prompts are alike, so writing them to the cache would only add a quarter to their price.
        if self.takes_cache_options and not self.name.startswith(WITHOUT_CACHE_OPTIONS):
            body["prompt_cache_options"] = {"mode": "explicit"}
        return body

    async def ask(self, request: Request) -> Reply:
        body = {**self.body(request), "stream": True}
        try:
            # Plain dictionaries: building the SDK's model of each event would take most of the run's CPU time.
            stream = await self.client.post(
                "/responses", body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[Any]
            )
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if "prompt_cache_options" not in body or "prompt_cache_options" not in str(error):
                raise
            self.takes_cache_options = False
            return await self.ask(request)
        reply = None
        async with stream:
            try:
                async for event in stream:
                    if event.get("type") == "error":
                        return refusal(None, event)
                    if event.get("type") in LAST_EVENTS:
                        reply = read_response({"status": event["type"].removeprefix("response."), **event["response"]})
            except openai.APIError:
                if not reply:  # A connection that drops after the last event has lost nothing.
                    raise
        if not reply:
            raise Broken("The stream ended before the reply did.")
        return reply

    def error_parts(self, error: Exception) -> ErrorParts | None:
        if isinstance(error, openai.APIStatusError):
            return error.status_code, error.body, error.response.headers
        return (None, error.body, {}) if isinstance(error, openai.APIError) and error.body else None

    def batches(self) -> Batches:
        return OpenAIBatches(self)


# A batch cannot learn this from an error in time, as a live request does.
WITHOUT_CACHE_OPTIONS = ("gpt-3", "gpt-4", "gpt-5-", *(f"gpt-5.{minor}" for minor in range(1, 6)), "o1", "o3", "o4")


def read_response(raw: object) -> Reply:
    response = msgspec.convert(raw, Response)
    usage = response.usage or Usage()
    reason = (response.incomplete_details or {}).get("reason")
    status = "ok" if response.status == "completed" else INCOMPLETE.get(reason)
    if not status:
        try:
            return refusal(None, response.error or f"The response is {response.status} ({reason}).")
        except Broken as fault:
            fault.usage = (usage.input_tokens or 0, usage.output_tokens or 0) if response.usage else None
            raise
    said: list[str] = []
    thought: list[str] = []
    declined = []
    for item in response.output or []:
        parts = (item.content or []) + (item.summary or [])
        text = "".join(part.text or "" for part in parts)
        (said if item.type == "message" and item.phase != "commentary" else thought).append(text)
        declined += [part.refusal for part in parts if part.refusal is not None]
    return Reply(
        "refused" if declined else status,
        "\n".join(said),
        "\n".join(thought),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        model=response.model,
        detail=" ".join(declined) or reason or "",
    )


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
            for error in (batch.errors and batch.errors.data) or []:
                yield "", Fatal(f"{error.code}: {error.message}")
            for file in filter(None, [batch.output_file_id, batch.error_file_id]):
                content = await self.backend.client.files.content(file)
                for line in filter(bytes.strip, content.content.splitlines()):
                    with suppress(ValueError, KeyError):  # A garbled line must not hold up the rest.
                        result = json.loads(line)
                        yield result["custom_id"], attempted(_read_result, result)


def _read_result(result: dict[str, Any]) -> Reply:
    response = result.get("response") or {}
    if response.get("status_code") == 200:
        return read_response(response["body"])
    return refusal(response.get("status_code", 500), result.get("error") or response.get("body"))
