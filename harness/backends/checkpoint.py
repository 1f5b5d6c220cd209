"""A model from the training lab. Like any other, it sees the prompt's text and nothing else."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.backends.base import Model, Request, shared_length
from harness.backends.local import Local, Waiting
from harness.backends.weights import folder_hash
from harness.core import Reply
from harness.models.saved import load_network, read_config
from harness.models.tokenizer import END, UNKNOWN, Tokenizer, opened, pieces, split, token_at

log = logging.getLogger(__name__)

CHUNK = 4096  # tokens that a recurrent model reads at a time, over all rows
ATTENTION_WINDOW = 1 << 19


class Checkpoint(Local):
    provider = "checkpoint"
    settings = frozenset({"max_output_tokens", "window", "device"})
    chat = False
    most_padding, batch_tokens = 1, 1 << 16

    def __init__(self, name: str, model: Model) -> None:
        folder = Path(name).expanduser()
        super().__init__(folder.resolve().name, model)
        self.config = read_config(folder)
        self.network = load_network(folder, self.config).to(self.device).eval()
        self.tokenizer = Tokenizer(self.config.words)
        self.window = model.window or (None if self.network.recurrent else ATTENTION_WINDOW)
        self.identity = {
            "arch": self.config.shape.arch,
            "training_length": self.config.problems.longest,
            "weights": folder_hash(folder),
        }
        self._warned = False

    async def generate(self, request: Request) -> Reply:
        tokens = self._encode(opened(request.prompt))
        return self._refusal(request.prompt, tokens) or await self._in_a_batch(tokens, request.limit)

    def _encode(self, text: str) -> list[int]:
        tokens: list[int] = []
        for piece in pieces(text):
            tokens += self.tokenizer.encode(split(piece))
        return tokens

    def _refusal(self, text: str, tokens: list[int]) -> Reply | None:
        if UNKNOWN in tokens:
            word, trained = split(opened(text))[tokens.index(UNKNOWN)], self.config.problems
            detail = f"{self.label} never saw {word.strip() or word!r}. It was trained on {trained.described}."
            if not self._warned:
                log.warning("%s", detail)
            self._warned = True
            return Reply("rejected", detail=detail)
        return Reply("overflow", window=self.window) if self.window and len(tokens) >= self.window else None

    def _read(self, tokens: Tensor, states: Sequence[Any] = ()) -> tuple[Tensor, Sequence[Any]]:
        """Each row's logits for what comes next. A recurrent model's memory does not grow with the text."""
        torch.set_flush_denormal(True)  # A fading state fills with denormals, which are slow. This is our own thread.
        rows, length = tokens.shape
        for chunk in tokens.split(max(CHUNK // rows, 1) if self.network.recurrent else length, 1):
            last = torch.arange(1, rows + 1, device=self.device) * chunk.shape[1] - 1
            logits, states = self.network(chunk, last, states)
        return logits, states

    def _generate(self, batch: list[Waiting]) -> list[Reply]:
        tokens = torch.tensor([waiting.tokens for waiting in batch], device=self.device)
        length, written = tokens.shape[1], list[Tensor]()
        states: Sequence[Any] = ()
        ended = torch.zeros(len(batch), dtype=torch.bool, device=self.device)
        while len(written) < batch[0].limit and not ended.all() and not self._closed.is_set():
            logits, states = self._read(tokens, states)
            tokens = logits.argmax(1, keepdim=True)
            written.append(tokens)
            ended |= tokens[:, 0] == END
        return [self._reply(length, row) for row in torch.cat(written, 1).tolist()]

    def _reply(self, length: int, row: list[int]) -> Reply:
        text = row[: row.index(END)] if END in row else row
        status: Any = "ok" if END in row else "truncated"
        return Reply(status, self.tokenizer.decode(text), input_tokens=length, output_tokens=len(text))

    def _logits_at(self, prompt: str, offsets: Sequence[int], values: Sequence[str]) -> Tensor:
        words = split(opened(prompt))
        places = token_at(words, offsets)
        rivals = [
            self.tokenizer.encode(words[place].replace(prompt[offset], value) for value in values)
            for place, offset in zip(places, offsets, strict=True)
        ]
        tokens, before = (torch.tensor(x, device=self.device) for x in (self.tokenizer.encode(words), places - 1))
        size, logits = CHUNK if self.network.recurrent else len(tokens), []
        states: Sequence[Any] = ()
        for start in range(0, len(tokens), size):
            wanted = before[(start <= before) & (before < start + size)] - start
            some, states = self.network(tokens[None, start : start + size], wanted, states)
            logits.append(some)
        return torch.cat(logits).gather(1, torch.tensor(rivals, device=self.device))

    def _score(self, prompt: str, continuations: Sequence[str]) -> Reply:
        wholes = [self._encode(opened(prompt + text)) for text in continuations]
        for text, whole in zip(continuations, wholes, strict=True):
            if refusal := self._refusal(prompt + text, whole):
                return refusal
        shared = shared_length(self._encode(opened(prompt)), wholes)
        first, states = self._read(torch.tensor([wholes[0][:shared]], device=self.device))
        logprobs = []
        for whole in wholes:
            tail = torch.tensor(whole[shared:], device=self.device)
            rest, _ = self.network(tail[None], torch.arange(len(tail) - 1, device=self.device), states)
            loss = torch.nn.functional.cross_entropy(torch.cat([first, rest]), tail, reduction="sum")
            logprobs.append((-loss.nan_to_num(1e30, 1e30).item(), len(tail)))
        return Reply("ok", logprobs=logprobs, input_tokens=shared + sum(n for _, n in logprobs), output_tokens=0)
