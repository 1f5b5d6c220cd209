"""torch's own LSTM and GRU."""

from typing import Any, ClassVar

from torch import Tensor, nn

from harness.models.mixer import Mixer, Shape


class LSTM(Mixer):
    kind: ClassVar[type[nn.LSTM | nn.GRU]] = nn.LSTM

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.cell = self.kind(shape.width, shape.width, batch_first=True)
        self.out = nn.Linear(shape.width, shape.width)

    def forward(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        hidden, state = self.cell(x, state)
        return self.out(hidden), state


class GRU(LSTM):
    kind = nn.GRU
