"""The language model: embeddings, blocks of norm, mixer, norm and MLP, and a head."""

from collections.abc import Sequence
from importlib import import_module
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn

from harness.models import ARCHITECTURES
from harness.models.mixer import Mixer, Shape


class Norm(nn.Module):
    """RMS norm. It has no gain, since a linear map always follows."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(torch.linalg.vecdot(x, x)[..., None] / x.shape[-1] + 1e-6)


class Block(nn.Module):
    def __init__(self, shape: Shape, mixer: Mixer) -> None:
        super().__init__()
        self.norm, self.mixer = Norm(), mixer
        self.mlp = nn.Sequential(
            Norm(), nn.Linear(shape.width, shape.mlp_width), nn.SiLU(), nn.Linear(shape.mlp_width, shape.width)
        )

    def forward(self, x: Tensor, state: Any, positions: Tensor | None) -> tuple[Tensor, Any]:
        mixed, state = self.mixer(self.norm(x), state)
        x = x + mixed
        if positions is not None:
            x = x.flatten(0, 1).index_select(0, positions)
        return x + self.mlp(x), state


class Network(nn.Module):
    def __init__(self, shape: Shape, vocabulary: int) -> None:
        super().__init__()
        self.mixers = [kind(shape) for kind in _mixer_kinds(shape)]
        self.embed = nn.Embedding(vocabulary, shape.width)
        self.blocks = nn.ModuleList(Block(shape, mixer) for mixer in self.mixers)
        self.head = nn.Sequential(Norm(), nn.Linear(shape.width, vocabulary))

    def forward(self, tokens: Tensor, positions: Tensor, states: Sequence[Any] = ()) -> tuple[Tensor, list[Any]]:
        """The logits at `positions` of the flattened tokens, and the states from which to go on."""
        x, after = self.embed(tokens), []
        for block, state in zip(self.blocks, states or [None] * len(self.blocks), strict=True):
            x, state = block(x, state, positions if block is self.blocks[-1] else None)
            after.append(state)
        return self.head(x), after

    @property
    def recurrent(self) -> bool:
        return all(mixer.recurrent for mixer in self.mixers)


def _mixer_kinds(shape: Shape) -> list[type[Mixer]]:
    pattern = ARCHITECTURES[shape.arch]
    names = islice(cycle(pattern[-shape.layers :]), shape.layers)
    return [getattr(import_module(f"harness.models.{name.split('.')[0]}"), name.split(".")[1]) for name in names]
