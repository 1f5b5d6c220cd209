"""Any Chat Completions server. No provider's SDK is used, so none of its keys or headers can leak here."""

import asyncio
import json
import logging
import urllib.request
from contextlib import AsyncExitStack, suppress
from typing import Any, ClassVar

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from harness.backends.base import FEWEST_TOKENS, REPLY_TIMEOUT, Backend, Model, Request
from harness.backends.faults import Broken, Fault, Invalid, broken_transfers, refusal
from harness.backends.secrets import find_key, parse_url, public
from harness.core import Reply, Status, UsageError

log = logging.getLogger(__name__)

FINISH_REASONS: dict[str | None, Status] = {
    "length": "truncated",
    "repetition": "truncated",
    "content_filter": "refused",
}
SMALLEST_WINDOW = 2000


class Message(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(Struct):
    message: Message | None = None
    text: str | None = None  # from the older Completions endpoint
    finish_reason: str | None = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None

    def __post_init__(self) -> None:
        # Some servers bill reasoning in the total alone.
        if self.total_tokens and self.prompt_tokens is not None:
            self.completion_tokens = max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)


class Completion(Struct):
    choices: list[Choice]
    model: str | None = None
    usage: Usage | None = None


class Compatible(Backend):
    provider = "compatible"
    settings = frozenset({"effort", "max_output_tokens", "base_url", "timeout", "window"})
    concurrency = 32
    key_variable: ClassVar[str] = "COMPATIBLE_API_KEY"

    def __init__(self, name: str, model: Model) -> None:
        super().__init__(name, model)
        self.window = model.window
        self.decoding: dict[str, Any] = {"temperature": 0}
        self.limit_field = "max_tokens"
        if model.base_url:
            self.use(parse_url(model.base_url))
            self.identity["server"] = self.address

    def use(self, url: URL) -> None:
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.url = url.with_path(path, keep_query=True)
        self.address = public(self.url)
        direct = url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.host or "")
        self.proxy = None if direct else urllib.request.getproxies().get(url.scheme)

    async def connect(self, cleanup: AsyncExitStack) -> None:
        if not self.model.base_url:
            raise UsageError("A compatible: model needs its server's address. Add --base-url http://localhost:8000/v1.")
        await self.open_session(cleanup)
        # Not every server lists its models. Any real fault shows again in the first request.
        with suppress(Fault):
            await self.describe()

    async def preview(self, cleanup: AsyncExitStack) -> None:
        await self.connect(cleanup)

    async def open_session(self, cleanup: AsyncExitStack) -> None:
        key = None if self.url.user else find_key(self.key_variable)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})},
            timeout=aiohttp.ClientTimeout(total=self.model.timeout or REPLY_TIMEOUT, sock_connect=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self.proxy,
        )
        self.session = await cleanup.enter_async_context(session)

    async def describe(self) -> dict[str, dict[str, Any]]:
        """The server's models by name. Takes note of this one's window."""
        with broken_transfers(self.address):
            async with asyncio.timeout(15):
                listing = await self.call(f"{self.url.path}/models")
            cards = {} if isinstance(listing, Reply) else {card["id"]: card for card in listing["data"]}
            card = cards.get(self.name, {})
            if stated := card.get("max_model_len") or card.get("context_length"):
                self.window = min(int(stated), self.window or int(stated))
        return cards

    async def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The server's JSON, or the `Reply` that its error amounts to."""
        url = self.url.with_path(path, keep_query=True)
        data = aiohttp.BytesPayload(msgspec.json.encode(body)) if body else None
        async with self.session.request("POST" if body else "GET", url, data=data, allow_redirects=False) as response:
            content = await response.read()
        if response.status != 200:
            error: object = content.decode(errors="replace")
            with suppress(ValueError):
                error = json.loads(content)
            return refusal(response.status, error, response.headers)
        answer = json.loads(content)
        return refusal(None, answer) if answer.get("error") else answer

    async def generate(self, request: Request) -> Reply:
        with broken_transfers(self.address):
            reply = await self.converse(request.prompt, min(request.limit, self.window or request.limit))
            # The output limit may be what did not fit. Given none, a server uses the room that is left.
            if reply.status == "overflow":
                reply = await self.converse(request.prompt, None)
        return self._unless_cut(reply, request.prompt)

    async def converse(self, prompt: str, limit: int | None) -> Reply:
        body = {"model": self.name, "messages": [{"role": "user", "content": prompt}], **self.decoding}
        if limit:
            body[self.limit_field] = limit
        if self.model.effort:
            body["reasoning_effort"] = self.model.effort
        try:
            return read_completion(await self.call(f"{self.url.path}/chat/completions", body))
        except Invalid as fault:
            if "max_tokens" in body and "max_completion_tokens" in str(fault):
                self.limit_field = "max_completion_tokens"
            elif "temperature" in body and "temperature" in str(fault):
                if self.decoding.pop("temperature", None) is not None:
                    log.warning("The server refuses temperature 0, so its own default applies.")
            else:
                raise
            return await self.converse(prompt, limit)

    def _unless_cut(self, reply: Reply, prompt: str) -> Reply:
        """Some servers drop the start of a long prompt, or run past the model's window, and say nothing."""
        tokens = reply.input_tokens or 0
        past_window = self.window and tokens >= self.window
        # A server that cuts stops at its window, which is most often a power of two.
        is_round = tokens.bit_count() == 1 or (tokens + 1).bit_count() == 1
        too_few = tokens >= SMALLEST_WINDOW and tokens < (
            0.95 * len(FEWEST_TOKENS.findall(prompt)) if is_round else prompt.count(" ") / 2
        )
        if past_window or too_few:
            reply.status, reply.window = "overflow", self.window or tokens
            reply.detail = "The prompt does not fit the window." if past_window else "The server cut the prompt."
        return reply


def read_completion(raw: object) -> Reply:
    if isinstance(raw, Reply):
        return raw
    completion = msgspec.convert(raw, Completion)
    choice, usage = completion.choices[0], completion.usage or Usage()
    if choice.finish_reason in ("abort", "error") or (choice.message is None and choice.text is None):
        raise Broken(f"The reply stopped short (finish reason {choice.finish_reason}).")
    message = choice.message or Message(choice.text)
    status = "refused" if message.refusal else FINISH_REASONS.get(choice.finish_reason, "ok")
    parts = message.content if isinstance(message.content, list) else [{"type": "text", "text": message.content or ""}]
    thoughts = [json.dumps(part) for part in parts if part.get("type") != "text"]
    return Reply(
        status,
        "".join(part["text"] for part in parts if part.get("type") == "text"),
        message.reasoning or message.reasoning_content or "\n".join(thoughts),
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        model=completion.model or "",
        detail="" if status == "ok" else message.refusal or choice.finish_reason or "",
    )
