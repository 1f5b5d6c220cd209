"""Runs layers several times over: by adaptive computation time (Graves, arXiv 1603.08983), or a fixed number."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPSILON, MOST_ITERATIONS, HALTING_BIAS = 0.1, 4, 1.0


class Fixed(nn.Module):
    """The control. Each iteration has a state of its own."""

    def __init__(self, layers: nn.Module, iterations: int) -> None:
        super().__init__()
        self.layers, self.iterations = layers, iterations

    def forward(self, x: Tensor, states: Any, positions: Tensor | None) -> tuple[Tensor, Any]:
        after = []
        for number, state in enumerate(states or [None] * self.iterations, 1):
            x, state = self.layers(x, state, positions if number == self.iterations else None)
            after.append(state)
        return x, after


class Adaptive(nn.Module):
    """Each token goes on until its halting probabilities reach 1 − ε, and leaves as the weighted mean of its states."""

    # From the last forward pass, for each token:
    weights: Tensor  # of each iteration
    ponder: Tensor  # its iterations, plus the remainder, through which the cost has a gradient

    def __init__(self, layers: nn.Module, width: int) -> None:
        super().__init__()
        self.layers, self.halt = layers, nn.Linear(width, 1)
        nn.init.constant_(self.halt.bias, HALTING_BIAS)

    def forward(self, x: Tensor, states: Any, positions: Tensor | None) -> tuple[Tensor, Any]:
        remainder = torch.ones_like(x[..., :1])
        going, mean, self.ponder = remainder.bool(), torch.zeros_like(x), torch.zeros_like(remainder)
        after, weights = [], []
        for number, state in enumerate(states or [None] * MOST_ITERATIONS, 1):
            # A token that has halted stays as it is, for later tokens to read.
            moved, state = self.layers(x, state, None)
            x = torch.where(going, moved, x)
            halting = self.halt(F.rms_norm(x, x.shape[2:])).sigmoid()
            stops = going & ((remainder - halting < EPSILON) | (number == MOST_ITERATIONS))
            weights.append(torch.where(stops, remainder, halting * going))
            after.append(state)
            mean, self.ponder = mean + weights[-1] * x, self.ponder + going + stops * remainder
            remainder, going = remainder - weights[-1], going & ~stops
            if self.training and not going.any():  # Outside training, later tokens need every iteration's state.
                break
        self.weights = torch.cat(weights, -1)
        return mean if positions is None else mean.flatten(0, 1).index_select(0, positions), after
