"""The language model: embeddings, blocks of norm, mixer, norm and MLP, and a head."""

from importlib import import_module
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn

from harness.models import ARCHITECTURES
from harness.models.mixer import Mixer, Shape
from harness.models.repeat import Adaptive, Fixed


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


class Stack(nn.ModuleList):
    def forward(self, x: Tensor, states: Any, positions: Tensor | None) -> tuple[Tensor, Any]:
        after = []
        for number, (block, state) in enumerate(zip(self, states or [None] * len(self), strict=True), 1):
            x, state = block(x, state, positions if number == len(self) else None)
            after.append(state)
        return x, after


class Network(nn.Module):
    def __init__(self, shape: Shape, vocabulary: int) -> None:
        super().__init__()

        def repeated(part: str, layers: nn.Module) -> nn.Module:
            if shape.repeat != part:
                return layers
            return Fixed(layers, shape.iterations) if shape.iterations else Adaptive(layers, shape.width)

        self.mixers = [kind(shape) for kind in _mixer_kinds(shape)]
        self.embed = nn.Embedding(vocabulary, shape.width)
        self.blocks = repeated("model", Stack(repeated("layer", Block(shape, mixer)) for mixer in self.mixers))
        self.head = nn.Sequential(Norm(), nn.Linear(shape.width, vocabulary))
        self.adaptive = [module for module in self.modules() if isinstance(module, Adaptive)]

    def forward(self, tokens: Tensor, positions: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        """The logits at `positions` of the flattened tokens, and the states from which to go on."""
        x, states = self.blocks(self.embed(tokens), states, positions)
        return self.head(x), states

    def penalty(self, ponder_cost: float) -> Tensor | float:
        """What the last forward pass adds to the training loss."""
        pondering = sum(module.ponder.mean() for module in self.adaptive)
        return sum(mixer.penalty for mixer in self.mixers) + ponder_cost * pondering

    @property
    def recurrent(self) -> bool:
        return all(mixer.recurrent for mixer in self.mixers)


def _mixer_kinds(shape: Shape) -> list[type[Mixer]]:
    pattern = ARCHITECTURES[shape.arch]
    names = islice(cycle(pattern[-shape.layers :]), shape.layers)
    return [getattr(import_module(f"harness.models.{name.split('.')[0]}"), name.split(".")[1]) for name in names]
