"""A vLLM server: the user's, or one started for this run."""

import asyncio
import logging
import math
import re
import shlex
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from harness.backends import vllm_prefill
from harness.backends.base import Message, Model, Request, as_dicts, given, shared_length
from harness.backends.chat import Completion
from harness.backends.compatible import Compatible
from harness.backends.faults import Fault, Invalid, broken_transfers
from harness.backends.params import merged
from harness.backends.vllm_server import own_arguments, serve
from harness.backends.weights import folder_hash, split_revision
from harness.core import Reply, UsageError
from harness.scoring.reasoning import left_open

log = logging.getLogger(__name__)

MOST_LOGPROBS = 20  # for each token: vLLM's default limit
GREEDY = {"temperature": 0, "repetition_penalty": 1.0}  # or the model's own penalty applies


class VLLM(Compatible):
    provider = "vllm"
    settings = Compatible.settings | {"server_args"}
    modes = ("generate", "choice", "loglik")
    key_variable = "VLLM_API_KEY"
    whole_to = math.inf

    open_mark = ""  # of the reasoning that the chat template opens
    shares_prefill: bool | None = None  # not known until options are scored

    def __init__(self, name: str, model: Model) -> None:
        super().__init__(name, model)
        self.free, self._asking = True, asyncio.Lock()
        self.arguments = own_arguments(model)
        self.identity |= given(server_args=shlex.join(self.arguments) or None)
        if not model.base_url:
            self.lane, self.slow_start = "local", True
        if model.temperature == 0:
            self.fields |= GREEDY
        if not model.base_url and Path(name).is_dir():
            self.identity["weights"] = folder_hash(Path(name))

    async def connect(self, cleanup: AsyncExitStack) -> None:
        if not self.model.base_url:
            self.name, revision = split_revision(self.name)
            self.use(await cleanup.enter_async_context(serve(self.name, revision, self.model.window, self.arguments)))
        await self.open_session(cleanup)
        cards = await self.describe()
        if self.name not in cards:
            raise UsageError(f"{self.address} serves {', '.join(cards) or 'no model'}. Name it in --model vllm:NAME.")
        # A served name can stand for any weights.
        if (root := cards[self.name].get("root")) not in (None, self.name):
            self.identity["root"] = root
        try:
            with broken_transfers(self.address):
                # The template's arguments can decide whether it opens the reasoning.
                template = given(chat_template_kwargs=self.params.get("chat_template_kwargs"))
                messages = as_dicts([Message("user", ".")], self.model.system)
                probe = await self._tokenize(messages=messages, return_token_strs=True, **template)
                # A system prompt may mention a mark, so only what follows the user's turn counts.
                self.open_mark = left_open("".join(probe.get("token_strs") or []).rpartition(".")[2])
        except Invalid as fault:
            if "chat template" not in str(fault).lower():
                raise
            self.chat, self.greedy = False, not self.sampling
        if self.open_mark:  # The closing mark may be a special token, which vLLM would drop.
            self.fields["skip_special_tokens"] = False

    async def preview(self, cleanup: AsyncExitStack) -> None:
        if self.model.base_url:
            await self.connect(cleanup)
        else:  # Only a running server knows, and starting one takes minutes.
            self.chat = bool(re.search("instruct|think|chat", self.name, re.IGNORECASE))

    async def generate(self, request: Request) -> Reply:
        if self.chat:
            reply = await super().generate(request)
            # Thinking that the template opened and the model never closed comes back as content.
            if self.open_mark and not reply.reasoning and left_open(self.open_mark + reply.text):
                reply.text, reply.reasoning = "", reply.text
            return reply
        with broken_transfers(self.address):
            tokens = (await self._tokenize(prompt=request.prompt))["tokens"]
            if self.window and len(tokens) >= self.window:
                return Reply("overflow", window=self.window)
            limit = min(request.limit, self.window - len(tokens)) if self.window else request.limit
            body = merged({"stop": ["\n"], **({"temperature": 1} if self.sampling else {}), **self.fields}, self.params)
            completion = Completion()
            completion.add(await self._complete(tokens, **body, max_tokens=limit))
            return completion.reply()

    async def loglikelihood(self, prompt: str, continuations: Sequence[str]) -> Reply:
        with broken_transfers(self.address):
            context = (await self._tokenize(prompt=prompt))["tokens"]
            if self.window and len(context) >= self.window:
                return Reply("overflow", window=self.window)
            wholes = [(await self._tokenize(prompt=prompt + text))["tokens"] for text in continuations]
            # The server generates one token even when asked for none.
            if self.window and max(map(len, wholes)) >= self.window:
                return Reply("overflow", window=self.window)
            shared = shared_length(context, wholes)
            known = await self._from_one_prefill(wholes, shared)
            options = [found or await self._echoed(whole, shared) for whole, found in zip(wholes, known, strict=True)]
        logprobs = [(math.fsum(figures), len(figures)) for figures in options]
        read = shared + sum(map(len, options))
        return Reply("ok", logprobs=logprobs, input_tokens=read, output_tokens=0, model=self.name)

    async def _from_one_prefill(self, wholes: list[list[int]], shared: int) -> Sequence[list[float] | None]:
        async with self._asking:
            if self.shares_prefill is None:
                self.shares_prefill = await vllm_prefill.is_offered(self._prefill, wholes[0][:2])
                if not self.shares_prefill:
                    log.info("Options would share one prefill on a vLLM with %s.", " ".join(vllm_prefill.FLAGS))
        return (
            await vllm_prefill.options(self._prefill, wholes, shared) if self.shares_prefill else [None] * len(wholes)
        )

    async def _prefill(self, body: dict[str, Any]) -> Any:
        """Empty on an error. A lasting one shows in the echo."""
        with suppress(Fault):
            path = self._root + vllm_prefill.ROUTE
            return await self.call(path, {"model": self.name, **body}, echoed=len(body["token_ids"]))
        return {}

    async def _echoed(self, whole: list[int], shared: int) -> list[float]:
        answer = await self._complete(whole, echo=True, logprobs=1, max_tokens=0)
        figures: list[float] = answer["choices"][0]["logprobs"]["token_logprobs"][shared : len(whole)]
        if len(figures) != len(whole) - shared:
            raise ValueError("log-probabilities are missing")
        return figures

    async def forecast(self, prompt: str, offsets: Sequence[int], values: Sequence[str]) -> list[list[float]]:
        with broken_transfers(self.address):
            tokens = (await self._tokenize(prompt=prompt))["tokens"]
            answer = await self._complete(tokens, echo=True, logprobs=MOST_LOGPROBS, max_tokens=0)
            return _forecasts(answer["choices"][0]["logprobs"], len(tokens), prompt, offsets, values)

    async def _tokenize(self, **body: Any) -> Any:
        return await self.call(f"{self._root}/tokenize", {"model": self.name, **body})

    async def _complete(self, tokens: list[int], **fields: Any) -> Any:
        body = {"model": self.name, "prompt": tokens, **GREEDY, **fields}
        return await self.call(f"{self.url.path}/completions", body, echoed=len(tokens))


def _forecasts(echo: Any, count: int, prompt: str, offsets: Sequence[int], values: Sequence[str]) -> list[list[float]]:
    # Decoded tokens can lose their spaces and gain a start token, so digits are matched up, from the end.
    places = [place for place, token in enumerate(echo["tokens"][:count]) for letter in token if letter.isdecimal()]
    digits = [offset for offset, letter in enumerate(prompt) if letter.isdecimal()]
    place_of, forecasts = dict(zip(reversed(digits), reversed(places), strict=False)), []
    for offset in offsets:
        token, rivals = echo["tokens"][place_of[offset]], echo["top_logprobs"][place_of[offset]]
        # The true token is always listed. An unlisted value gets the lowest figure, so that this gives nothing away.
        logprobs = [rivals.get(token.replace(prompt[offset], value), min(rivals.values())) for value in values]
        weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
        forecasts.append([weight / sum(weights) for weight in weights])
    return forecasts
