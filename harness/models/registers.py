"""A recurrent model that keeps its own predictions in addressed registers:

    k, q = addresses(x)                     x is the front's view of the text since the last write
    y = argmax head(x, Sᵀk, Sᵀq)
    S ← S + k (code(y) − Sᵀk)ᵀ              only where the model says that a result is due

Choosing one token cleans the state at every write, so errors do not add up. Training writes the true y wherever
there is a label, so that no gradient has to pass through a chain of results.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.models.delta_rule import delta_rule
from harness.models.front import Front
from harness.models.language import NO_RESULT, LanguageModel
from harness.models.mixer import ModelShape, unit
from harness.models.tokenizer import END

Array = np.ndarray[Any, Any]

REGISTERS = 64
READ_NOISE, ADDRESS_NOISE = 0.1, 0.5
HARD_FROM = 0.5  # of the steps. Soft addresses find the method, and hard ones make it exact.
CROWDING_COST, CROWDING_UNTIL = 0.02, 0.25
DOUBT_COST = 0.05  # by the last step
DUE_SCALE = 4  # so that a few hundred steps make the model sure of where to write


class State(NamedTuple):
    text: Tensor  # the last tokens, [rows, taps − 1]
    unwritten: Tensor  # how many tokens have come since the last write, [rows]
    held: Tensor  # each register's token, [rows, REGISTERS]


class Places(NamedTuple):
    """Where a result is due or logits are wanted, in the order of the text."""

    flat: Tensor
    rows: Tensor
    due: Tensor
    windows: Tensor  # the tokens since the last write, with END for those before it


class Registers(LanguageModel):
    """Its `heads` are its reads, of which the first is where it writes. `mlp_width` is the rank of its product."""

    chunk = 1 << 14

    def __init__(self, shape: ModelShape, vocabulary: int) -> None:
        super().__init__()
        self.taps, self.reads = shape.taps or 1, shape.heads
        self.embed, self.code = nn.Embedding(vocabulary, shape.width), nn.Embedding(vocabulary, shape.head_width)
        self.due = nn.Parameter(torch.zeros(self.taps, vocabulary))
        self.front = Front(self.taps, shape.width)
        self.addresses = nn.Linear(shape.width, self.reads * REGISTERS)
        self.from_memory = nn.Linear(self.reads * shape.head_width, shape.mlp_width)
        self.from_text = nn.Linear(shape.width, shape.mlp_width)
        self.head = nn.Sequential(nn.Linear(shape.mlp_width, vocabulary))
        self._penalty: Tensor | float = 0.0

    def forward(
        self, tokens: Tensor, positions: Tensor, states: Any = None, results: Tensor | None = None
    ) -> tuple[Tensor, State]:
        rows, time = tokens.shape
        before = states or State(
            tokens.new_full((rows, self.taps - 1), END), tokens.new_zeros(rows), tokens.new_full((rows, REGISTERS), END)
        )
        text = torch.cat([before.text, tokens], 1)
        places, unwritten = self._places(text, positions, before.unwritten, results)
        x = self.front.at(places.windows, F.rms_norm(self.embed.weight, self.embed.weight.shape[1:]))
        addresses, from_text = self.addresses(x).unflatten(1, (self.reads, REGISTERS)), self.from_text(x)
        values = torch.full_like(places.flat, NO_RESULT) if results is None else results.flatten()[places.flat]
        wanted, held = torch.searchsorted(places.flat, positions), before.held
        if self.training and (values[places.due] >= 0).all():
            reads = self._reads_with_gradient(places, addresses, values, rows)
        else:
            values, found, held = self._run(places, addresses, from_text, values, held)
            reads = (
                self._reads_with_gradient(places, addresses, values, rows) if self.training else self._codes()[found]
            )
        # A product, and not a sum, learns modular addition in a third of the steps or fewer.
        logits = self.head(self.from_memory(reads[wanted].flatten(1)) * from_text[wanted])
        return logits, State(text[:, time:].clone(), unwritten, held)

    def penalty(self, ponder_cost: float) -> Tensor | float:
        return self._penalty

    def _places(
        self, text: Tensor, positions: Tensor, unwritten: Tensor, results: Tensor | None
    ) -> tuple[Places, Tensor]:
        time = text.shape[1] - self.taps + 1
        scores = DUE_SCALE * reduce(
            torch.add, (self.due[tap].take(text[:, tap : tap + time]) for tap in range(self.taps))
        )
        due = scores > 0 if results is None else results != NO_RESULT
        if self.training:
            self._penalty = F.binary_cross_entropy_with_logits(scores, due.float())
        flat = due.flatten().index_fill(0, positions, True).nonzero()[:, 0]
        rows, times = flat // time, flat % time
        steps, earlier = torch.arange(time, device=text.device), -1 - unwritten[:, None]
        last_write = torch.cat([earlier, torch.where(due, steps, earlier)], 1).cummax(1).values
        back = torch.arange(self.taps - 1, -1, -1, device=text.device)
        windows = text.unfold(1, self.taps, 1)[rows, times]
        windows.masked_fill_(back >= (times - last_write[rows, times])[:, None], END)
        return Places(flat, rows, due.flatten()[flat], windows), time - 1 - last_write[:, -1]

    def _codes(self) -> Tensor:
        return unit(self.code.weight) * math.sqrt(self.code.embedding_dim)

    def _reads_with_gradient(self, places: Places, addresses: Tensor, values: Tensor, rows: int) -> Tensor:
        """With the values known, the registers are a delta rule, which runs for all places at once."""
        soft = (addresses + ADDRESS_NOISE * torch.randn_like(addresses)).float().softmax(2)
        q = F.one_hot(soft.argmax(2), REGISTERS) + soft - soft.detach() if self.progress >= HARD_FROM else soft
        q = unit(q)  # so that a soft address overwrites wholly too
        # Two names that share a register never part by themselves, so at first a busy register costs.
        crowding = REGISTERS * soft[places.due, 0].mean(0).square().sum()
        self._penalty += CROWDING_COST * max(1 - self.progress / CROWDING_UNTIL, 0) * crowding.nan_to_num()
        # A hard address that is right gets no gradient, so weight decay would wear its lead away until it flips.
        lateness = max(self.progress - HARD_FROM, 0) / (1 - HARD_FROM)
        self._penalty -= DOUBT_COST * lateness * soft.amax(2).log().mean()
        turns = torch.arange(len(q), device=q.device) - torch.searchsorted(places.rows, places.rows)
        time, codes = int(turns.max()) + 2, self._codes()

        def laid_out(x: Tensor, delay: int) -> Tensor:
            spread = x.new_zeros(rows * time, *x.shape[1:]).index_copy(0, places.rows * time + turns + delay, x)
            return spread.view(rows, time, *x.shape[1:])

        # A place's write is delayed to the next, since the rule reads after it writes.
        writes = (q[:, 0], codes.index_select(0, values.clamp(min=0)), places.due.float())
        k, v, beta = (laid_out(x, 1)[:, :, None].expand(-1, -1, self.reads, *x.shape[1:]) for x in writes)
        empty = codes[END].expand(rows, self.reads, REGISTERS, -1)
        reads, _ = delta_rule(laid_out(q, 0), k, v, torch.ones_like(beta), beta, empty)
        reads = reads.flatten(0, 1).index_select(0, places.rows * time + turns)
        return unit(reads) * math.sqrt(reads.shape[2]) + torch.empty_like(reads).normal_(0, READ_NOISE)

    @torch.no_grad()
    def _run(
        self, places: Places, addresses: Tensor, from_text: Tensor, values: Tensor, held: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The token that each place writes, those that it reads, and what the registers hold in the end."""
        weights = self.from_memory.weight.unflatten(1, (self.reads, -1)).permute(1, 2, 0)
        from_memory = self._codes() @ weights + self.from_memory.bias / self.reads
        changed = [x.to("cpu", copy=True) for x in (values, addresses.argmax(2), held)]
        numbers = (from_text, from_memory, *self.head.parameters())
        given = [places.rows, places.due, *(x.float().contiguous() for x in numbers)]
        _predict_in_turn(*(x.numpy(force=True) for x in (*changed, *given)))
        values, found, held = (x.to(held.device) for x in changed)
        return values, found, held


@numba.njit(cache=True, nogil=True, fastmath=True)
def _predict_in_turn(
    values: Array,
    reads: Array,
    held: Array,
    rows: Array,
    due: Array,
    from_text: Array,
    from_memory: Array,
    head: Array,
    bias: Array,
) -> None:
    """Fills in the `values` that are due and not given, and replaces each address in `reads` by its token."""
    product = np.empty(head.shape[1], np.float32)
    for place in range(len(rows)):
        registers, target = held[rows[place]], reads[place, 0]
        for read in range(reads.shape[1]):
            reads[place, read] = registers[reads[place, read]]
        if not due[place]:
            continue
        if values[place] < 0:
            product[:] = 0
            for read in range(reads.shape[1]):
                term = from_memory[read, reads[place, read]]
                for at in range(len(product)):
                    product[at] += term[at] * from_text[place, at]
            best, values[place] = np.float32(-1e30), END
            for token in range(len(head)):
                logit = bias[token]
                for at in range(len(product)):
                    logit += head[token, at] * product[at]
                if logit > best:
                    best, values[place] = logit, token
        registers[target] = values[place]
