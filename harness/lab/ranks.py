"""The processes that train one model together under `torchrun`. Without it there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel


class Ranks(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only this one writes or speaks."""
        return self.rank == 0

    def in_step(self, network: torch.nn.Module) -> torch.nn.Module:
        # A short batch can leave a part of the model unused, such as a memory that is never read.
        return DistributedDataParallel(network, find_unused_parameters=True) if self.size > 1 else network

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    if not distributed.is_torchelastic_launched():
        yield Ranks(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
