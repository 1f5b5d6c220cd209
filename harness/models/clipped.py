"""A delta rule that pushes each entry of its state towards ±1, and so mends its own errors at every step."""

import torch
from torch import Tensor

from harness.models.delta_rule import delta_rule
from harness.models.mixer import MatrixMixer, unit

GAIN = 1.05
KEY_NOISE = 0.02
WRITE_COST = 0.02


class ClippedDelta(MatrixMixer):
    def scan(self, vectors: list[Tensor], gates: list[Tensor], memory: Tensor | None) -> tuple[Tensor, Tensor]:
        (q, k, v), (write, beta) = vectors, gates
        # The clip damages a key that lies across the axes. Cubing and noise line keys up with them.
        q, k = unit(q**3), unit(self.noisy(unit(k**3), KEY_NOISE))
        write, beta = hard_gate(write + 2), 2 * hard_gate(beta)
        self.penalty = WRITE_COST * (write * beta).mean()
        v = self.head_width**0.5 * write[..., None] * unit(v)
        return delta_rule(q, k, v, torch.full_like(beta, GAIN), beta, memory, bound=1)


def hard_gate(x: Tensor) -> Tensor:
    """A sigmoid that can reach exactly 0 and 1."""
    return (1.2 * x.sigmoid() - 0.1).clamp(0, 1)
