"""Gemini, through `generate_content` and inline batches."""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

from google import genai
from google.genai import errors, types

from harness.backends.base import REPLY_TIMEOUT, Batches, Request
from harness.backends.faults import Broken, Fatal, Fault, refusal
from harness.backends.hosted import ErrorParts, Hosted, attempted
from harness.backends.secrets import require_key
from harness.core import Reply, Status

DECLINED = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "LANGUAGE", "MODEL_ARMOR", "ESCALATION")
FINISH_REASONS: dict[str, Status] = {
    "STOP": "ok",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    **dict.fromkeys(DECLINED, "refused"),
}
ENDED = {f"JOB_STATE_{state}" for state in ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")}
INVALID_ARGUMENT = 3  # Errors within a batch have gRPC's codes.


class Gemini(Hosted):
    provider = "gemini"
    home = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    efforts = ("minimal", "low", "medium", "high", "xhigh")

    async def connect(self, cleanup: AsyncExitStack) -> None:
        options = types.HttpOptions(
            base_url=str(self.url),
            timeout=round(1000 * (self.model.timeout or REPLY_TIMEOUT)),
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        key = require_key("GEMINI_API_KEY", "GOOGLE_API_KEY")
        # The synchronous client closes the connections when it is collected, so it is kept too.
        client = cleanup.enter_context(genai.Client(api_key=key, vertexai=False, http_options=options))
        self.client = await cleanup.enter_async_context(client.aio)

    def config(self, request: Request) -> types.GenerateContentConfig:
        level = types.ThinkingLevel(self.model.effort.upper()) if self.model.effort else None
        return types.GenerateContentConfig(
            max_output_tokens=request.limit,
            thinking_config=types.ThinkingConfig(thinking_level=level) if level else None,
            automatic_continuation=False,  # or the SDK asks again, and pays, without limit
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )

    async def ask(self, request: Request) -> Reply:
        config = self.config(request)
        return read_response(
            await self.client.models.generate_content(model=self.name, contents=request.prompt, config=config)
        )

    def error_parts(self, error: Exception) -> ErrorParts | None:
        if not isinstance(error, errors.APIError):
            return None
        return error.code, error.details, getattr(error.response, "headers", {})

    def batches(self) -> Batches:
        return GeminiBatches(self)


def read_response(response: types.GenerateContentResponse) -> Reply:
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    output_tokens = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    if response.prompt_feedback and (block := response.prompt_feedback.block_reason):
        return Reply("rejected", detail=block.value, input_tokens=usage.prompt_token_count, output_tokens=0)
    candidate = (response.candidates or [types.Candidate()])[0]
    reason = candidate.finish_reason.value if candidate.finish_reason else "none"
    if not (status := FINISH_REASONS.get(reason)):
        fault = Broken(f"The reply stopped short (finish reason {reason}).")
        fault.usage = (usage.prompt_token_count or 0, output_tokens) if response.usage_metadata else None
        raise fault
    parts = (candidate.content and candidate.content.parts) or []
    return Reply(
        status,
        "".join(part.text or "" for part in parts if not part.thought),
        "".join(part.text or "" for part in parts if part.thought),
        input_tokens=usage.prompt_token_count,
        output_tokens=output_tokens if response.usage_metadata else None,
        model=response.model_version or "",
        detail="" if status == "ok" else reason,
    )


class GeminiBatches:
    most_requests = 50_000
    most_bytes = 20_000_000

    def __init__(self, backend: Gemini) -> None:
        self.backend = backend

    async def submit(self, label: str, requests: dict[str, Request]) -> str:
        inlined = [
            types.InlinedRequest(contents=request.prompt, config=self.backend.config(request), metadata={"key": key})
            for key, request in requests.items()
        ]
        with self.backend.faults():
            job = await self.backend.client.batches.create(
                model=self.backend.name, src=inlined, config={"display_name": label}
            )
            if not job.name:
                raise Broken("The batch came back with no name.")
            return job.name

    async def find(self, label: str, since: float, size: int, known: set[str]) -> str | None:
        with self.backend.faults():
            async for job in await self.backend.client.batches.list(config={"page_size": 100}):
                if job.display_name == label:
                    return job.name
        return None

    async def has_ended(self, job: str) -> bool:
        with self.backend.faults():
            return (await self.backend.client.batches.get(name=job)).state in ENDED

    async def results(self, job: str) -> AsyncIterator[tuple[str, Reply | Fault]]:
        with self.backend.faults():
            batch = await self.backend.client.batches.get(name=job)
            if batch.state != types.JobState.JOB_STATE_SUCCEEDED:
                yield "", Fatal(f"The batch ended as {batch.state and batch.state.value}.")
            results = (batch.dest and batch.dest.inlined_responses) or []
            # Large results come as a file, even for requests that went inline.
            if batch.dest and batch.dest.file_name:
                lines = (await self.backend.client.files.download(file=batch.dest.file_name) or b"").splitlines()
                results = [_inlined(json.loads(line)) for line in lines if line.strip()]
            for result in results:
                yield (result.metadata or {}).get("key", ""), attempted(_read_result, result)


def _inlined(line: dict[str, Any]) -> types.InlinedResponse:
    fields = {"metadata": line.get("metadata") or {"key": line.get("key", "")}}
    return types.InlinedResponse._from_response(response={**line, **fields}, kwargs={})


def _read_result(result: types.InlinedResponse) -> Reply:
    if result.response:
        return read_response(result.response)
    error = result.error or types.JobError(message="no response")
    return refusal(400 if error.code in (INVALID_ARGUMENT, 400) else 500, error.message)
