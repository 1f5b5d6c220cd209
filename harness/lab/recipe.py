"""What a user can choose about a training run."""

import dataclasses
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harness.core import UsageError
from harness.models import ARCHITECTURES

SUPERVISIONS = ("steps", "answer", "tokens")
PRESET = ("layers", "width", "heads", "head_width", "mlp_width", "steps", "batch_tokens", "learning_rate")
SIZES = {
    "tiny": (2, 64, 2, 16, 128, 4000, 2048, 3e-3),
    "small": (4, 128, 4, 32, 512, 20_000, 16_384, 1e-3),
    "medium": (6, 384, 6, 64, 1536, 20_000, 65_536, 6e-4),
    "paper": (10, 640, 8, 128, 2560, 84_000, 65_536, 3e-4),
}
MOST = {"layers": 128, "width": 8192, "heads": 128, "head_width": 512, "mlp_width": 65_536, "batch_tokens": 1 << 22}


def choose(kind: str, given: str, known: Collection[str]) -> str:
    if (choice := given.strip().lower().replace("_", "-")) not in known:
        raise UsageError.unknown(kind, given, known)
    return choice


@dataclass(frozen=True)
class Training:
    """An architecture and how to train it: the training flags of the command line."""

    arch: str = "gdn-clip"
    """The architecture. See `harness list`."""
    _: KW_ONLY
    size: str = "tiny"
    """tiny, small, medium or paper. It gives the defaults of the next eight flags."""
    layers: int | None = None
    width: int | None = None
    heads: int | None = None
    head_width: int | None = None
    """The width of a head's keys and values."""
    mlp_width: int | None = None
    steps: int | None = None
    batch_tokens: int | None = None
    """Tokens in each step."""
    learning_rate: float | None = None
    """AdamW's peak rate."""
    supervision: str = "steps"
    """answer, steps (the answer and the task's intermediate results) or tokens (every token)."""
    device: str | None = None
    """cpu, cuda, cuda:1 or mps. Default: the best that is present."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arch", choose("architecture", self.arch, ARCHITECTURES))
        object.__setattr__(self, "size", choose("size", self.size, SIZES))
        object.__setattr__(self, "supervision", choose("supervision", self.supervision, SUPERVISIONS))
        for name, value in self.settled.items():
            if name in PRESET and not 0 < value <= MOST.get(name, 1e12):
                most = f", up to {MOST[name]}" if name in MOST else ""
                raise UsageError(f"--{name.replace('_', '-')} is {value}. Give a number above 0{most}.")
        if self.settled["head_width"] % 2:
            raise UsageError("Rotary positions turn pairs of numbers. Give an even --head-width.")

    @property
    def settled(self) -> dict[str, Any]:
        """All that decides the weights, with the size's defaults filled in."""
        given = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        settled = dict(zip(PRESET, SIZES[self.size], strict=True)) | given
        return {name: value for name, value in settled.items() if name not in ("size", "device")}
