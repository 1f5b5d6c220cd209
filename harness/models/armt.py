"""The associative recurrent memory transformer: attention within a segment, and a memory (A, z) between segments.

In the paper the memory tokens pass up through the layers. Here each layer has its own, and an MLP for them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.models.attention import Rotary
from harness.models.mixer import Mixer, Shape, unit

MOST_MEMORY_TOKENS, KEY_WIDTH, ROLLS = 16, 32, 3


class AssociativeMemory(Mixer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        width, self.segment = shape.width, shape.segment
        self.attend = Rotary(shape)
        self.memory_tokens = nn.Parameter(torch.randn(min(MOST_MEMORY_TOKENS, shape.segment), width))
        self.mlp = nn.Sequential(nn.Linear(width, shape.mlp_width), nn.SiLU(), nn.Linear(shape.mlp_width, width))
        self.query, self.key = (nn.Linear(width, KEY_WIDTH, bias=False) for _ in range(2))
        self.value, self.beta = nn.Linear(width, width, bias=False), nn.Linear(width, 1)
        nn.init.zeros_(self.value.weight)

    def forward(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        (rows, time, width), features = x.shape, 2 * ROLLS * KEY_WIDTH
        begun, a, z = state or (x[:, :0], x.new_zeros(rows, features, width), x.new_zeros(rows, features, 1))
        x, outputs = torch.cat([begun, x], 1), []
        for segment in x.split(self.segment, 1):
            size = segment.shape[1]
            if size == self.segment:
                segment = torch.cat([segment, self.memory_tokens.expand(rows, -1, -1)], 1)
            recalled = _read(a, z, dpfp(self.query(segment)))
            mixed = recalled + self.attend(segment + recalled, None)[0]
            outputs.append(mixed[:, :size])
            if size == self.segment:
                a, z = self._write(a, z, (segment + mixed)[:, size:])
        unfinished = x[:, x.shape[1] - x.shape[1] % self.segment :].clone()
        return torch.cat(outputs, 1)[:, -time:], (unfinished, a, z)

    def _write(self, a: Tensor, z: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        memory = F.rms_norm(memory + self.mlp(memory), memory.shape[2:])
        k = dpfp(self.key(memory))
        change = self.beta(memory).sigmoid() * (self.value(memory) - _read(a, z, k))
        gamma = (1 - k @ z).clamp(0, 1).detach()  # Keys have unit length, so nothing divides by ‖k‖².
        return a + k.mT @ change, z + k.mT @ gamma


def dpfp(x: Tensor) -> Tensor:
    """Schlag et al.'s deterministic parameter-free projection, at unit length."""
    x = F.relu(torch.cat([x, -x], -1))
    return unit(torch.cat([x * x.roll(shift, -1) for shift in range(1, ROLLS + 1)], -1))


def _read(a: Tensor, z: Tensor, key: Tensor) -> Tensor:
    return key @ a / (key @ z + 1e-5)
