"""Causal attention, with rotary positions or none."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.models.mixer import Mixer, Shape

ROTARY_BASE = 10_000


class Attention(Mixer):
    recurrent = False

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.project = nn.Linear(shape.width, 3 * shape.heads * shape.head_width)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width)

    def place(self, x: Tensor, start: int) -> Tensor:
        return x

    def forward(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        q, k, v = (part.transpose(1, 2) for part in self.project(x).unflatten(-1, (3, self.heads, -1)).unbind(2))
        start, mask = state[0].shape[2] if state else 0, None
        q, k = self.place(q, start), self.place(k, start)
        if state:
            k, v = torch.cat([state[0], k], 2), torch.cat([state[1], v], 2)
            mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=x.device).tril(start)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return self.out(mixed.transpose(1, 2).flatten(2)), (k, v)


class Rotary(Attention):
    def place(self, x: Tensor, start: int) -> Tensor:
        rates = ROTARY_BASE ** -(torch.arange(0, self.head_width, 2, device=x.device) / self.head_width)
        angles = torch.outer(torch.arange(start, start + x.shape[2], device=x.device), rates)
        turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(turned).flatten(-2).to(x.dtype)
