"""What a user can choose about a training run."""

import dataclasses
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harness.core import Task, Trainable, UsageError, choose, kebab_case
from harness.models import ARCHITECTURES, ATTENDING

CHOICES: dict[str, Collection[str]] = {
    "arch": ARCHITECTURES,
    "size": ("tiny", "small", "medium", "paper"),
    "supervision": ("steps", "answer", "tokens", "thought", "grpo"),
    "repeat": ("layer", "model"),
}
PRESET = ("layers", "width", "heads", "head_width", "mlp_width", "steps", "batch_tokens", "learning_rate")
SIZES = {
    "tiny": (1, 64, 4, 16, 128, 4000, 4096, 3e-3),
    "small": (4, 128, 4, 32, 512, 20_000, 16_384, 1e-3),
    "medium": (6, 384, 6, 64, 1536, 20_000, 65_536, 6e-4),
    "paper": (10, 640, 8, 128, 2560, 168_000, 32_768, 3e-4),
}
SHAPE = ("arch", *PRESET[:5], "segment", "span", "repeat", "iterations", "taps", "parameters")
MOST = {"layers": 128, "width": 8192, "heads": 128, "head_width": 512, "mlp_width": 65_536, "iterations": 64}
MOST |= {"batch_tokens": 1 << 22, "taps": 256, "labels": 1, "parameters": 10**10}
OF_ONE_ARCHITECTURE = {"segment": ("armt",), "span": ("lstm", "gru")}
MAY_BE_ZERO = ("ponder_cost", "restarts", "weight_decay", "labels", "taps")
TAPS = 16  # The longest statement of a built-in format has 15 tokens.
# With fewer steps, a few of the 10,000 sums are not met late in training, and one wrong sum loses a long trace.
REGISTERS = {"width": 96, "heads": 2, "head_width": 32, "mlp_width": 256, "steps": 5000, "learning_rate": 0.01}
PONDER_COST = 3e-4
TINY_RESTARTS = 4
RATE_AFTER_START = 0.1  # of the size's, since a trained model has more to lose


@dataclass(frozen=True)
class Training:
    """An architecture and how to train it: the training flags of the command line."""

    arch: str | None = None
    """The architecture. See `harness list`. Default: gdn-clip."""
    _: KW_ONLY
    size: str = "tiny"
    """tiny, small, medium or paper. It gives the defaults of the next eight flags."""
    layers: int | None = None
    """Blocks of a mixer and an MLP."""
    width: int | None = None
    """The width of the residual stream."""
    heads: int | None = None
    """Heads in each mixer."""
    head_width: int | None = None
    """The width of a head's keys and values."""
    mlp_width: int | None = None
    """The MLP's hidden width."""
    steps: int | None = None
    """Updates of the weights."""
    batch_tokens: int | None = None
    """Tokens in each step."""
    learning_rate: float | None = None
    """AdamW's peak rate."""
    parameters: int | None = None
    """Choose the MLP's width so that the model has about this many."""
    taps: int | None = None
    """The width of the convolution before each mixer, or 0 for none. Default: 16."""
    weight_decay: float | None = None
    """AdamW's. Default: 0.01, or 0.1 for registers."""
    restarts: int | None = None
    """How often to start again with new weights if the curriculum stalls. Default: 4 for tiny, else 0."""
    supervision: str = "steps"
    """answer; steps (intermediate results too); tokens (every token); thought (write the steps out); or grpo."""
    labels: float | None = None
    """With --supervision steps: the share of the intermediate results that are given, from 0 to 1. Default: 1."""
    start: str | None = None
    """A checkpoint whose shape and weights to start from. grpo needs one."""
    segment: int | None = None
    """For armt: tokens in a segment. Default: 64."""
    span: int | None = None
    """For lstm and gru: start the gates at memories of up to this many tokens. Default: about two."""
    repeat: str | None = None
    """layer or model: what to run several times over, by adaptive computation time."""
    iterations: int | None = None
    """With --repeat: a fixed number of times, in place of adaptive halting."""
    ponder_cost: float | None = None
    """With --repeat: the loss for each iteration. Default: 0.0003."""
    tensorboard: str | None = None
    """A folder in which to log the metrics for TensorBoard."""
    device: str | None = None
    """cpu, cuda, cuda:1 or mps. Default: the best that is present."""

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if name == "arch" and self.arch and ":" in self.arch:
                ARCHITECTURES.find(self.arch)
            elif (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, choose(name, given, known))
        for name, value in self.settled.items():
            in_range = isinstance(value, str) or 0 < value <= MOST.get(name, 1e12)
            if not in_range and not (value == 0 and name in MAY_BE_ZERO):
                most = f", up to {MOST[name]}" if name in MOST else ""
                raise UsageError(f"{_flag(name)} is {value}. Give a number above 0{most}.")
        if self.settled["head_width"] % 2:
            raise UsageError("Rotary positions turn pairs of numbers. Give an even --head-width.")
        if self.supervision == "grpo" and not self.start:
            raise UsageError("grpo improves a model that can answer already. Give its folder as --start.")
        if self.start and (clash := [name for name in SHAPE if getattr(self, name)]):
            raise UsageError(f"--start decides the model's shape. Leave out {_flag(clash[0])}.")
        if self.start and self.restarts:
            raise UsageError("A restart would throw away the weights from --start. Leave out --restarts.")
        if self.iterations and not self.repeat:
            raise UsageError("--iterations needs --repeat layer or --repeat model.")
        if self.parameters and self.mlp_width:
            raise UsageError("--parameters chooses the MLP's width. Leave out --mlp-width.")
        if self.labels is not None and self.supervision != "steps":
            raise UsageError("--labels is for --supervision steps. Leave it out.")
        if self.arch == "registers" and (self.repeat or self.settled["layers"] > 1 or self.taps == 0):
            raise UsageError(
                "registers is one layer behind a front. Leave out --size, --layers, --repeat and --taps 0."
            )
        for name, archs in OF_ONE_ARCHITECTURE.items():
            if getattr(self, name) and self.arch not in archs:
                raise UsageError(f"--{name} is for --arch {' or '.join(archs)}. Leave it out.")

    @property
    def settled(self) -> dict[str, Any]:
        """All that decides the weights, with the size's defaults filled in."""
        defaults: dict[str, Any] = {**dict(zip(PRESET, SIZES[self.size], strict=True)), "arch": "gdn-clip"}
        defaults |= {"taps": TAPS, "weight_decay": 0.01}
        if self.arch in ATTENDING:  # Attention takes two layers to look anything up.
            defaults["layers"] = max(defaults["layers"], 2)
        if self.start:
            defaults["learning_rate"] *= RATE_AFTER_START
        defaults["restarts"] = TINY_RESTARTS if self.size == "tiny" and not self.start else 0
        if self.arch == "registers":
            defaults |= REGISTERS | {"weight_decay": 0.1, "restarts": 0}
        if self.parameters:
            del defaults["mlp_width"]
        given = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return {
            name: value for name, value in (defaults | given).items() if name not in ("size", "device", "tensorboard")
        }


def _flag(name: str) -> str:
    return "--" + kebab_case(name)


def training_lengths(task: Task, longest: int | None) -> tuple[int, int]:
    """Where the curriculum starts and ends."""
    return task.curriculum(longest) if isinstance(task, Trainable) else (task.lengths[0], longest or task.lengths[-1])
