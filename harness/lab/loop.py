"""The training loop."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from harness.core import UsageError, digest
from harness.lab.bar import Show
from harness.lab.curriculum import Curriculum
from harness.lab.data import NO_LABEL, Batch, Batches
from harness.lab.folder import Place, log_metrics, restore_progress, save_final, save_progress
from harness.models.network import Network
from harness.models.saved import Config

ROUND = 10  # steps between looks at the curriculum, and between lines of the log
WARM_UP_SHARE, DECAY_SHARE = 0.0125, 0.4
SECONDS_BETWEEN_SAVES = 1
SAVING_SHARE = 0.02  # of the time, at most
WORTH_THREADS = 1 << 21  # tokens in a step, times the model's width


def fit(folder: Path, config: Config, batches: Batches, device: torch.device, show: Show) -> None:
    problems, steps, peak = config.problems, config.recipe["steps"], config.recipe["learning_rate"]
    with _torch_settings(threaded=batches.tokens * config.shape.width >= WORTH_THREADS):
        _seed(problems.seed, "weights")
        network = Network(config.shape, len(config.words) + 2).to(device)
        optimiser = torch.optim.AdamW(network.parameters(), peak, (0.9, 0.98), weight_decay=0.01, fused=True)
        start = Place(Curriculum(problems.shortest, problems.longest, problems.shortest))
        place, keys = restore_progress(folder, network, optimiser, start), list[tuple[int, int]]()
        # On a CPU the model needs the cores more than the data does.
        workers = 0 if device.type == "cpu" else min(ROUND, (os.cpu_count() or 1) - 1)
        loader = DataLoader(batches, None, sampler=keys, num_workers=workers, persistent_workers=workers > 0)
        next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        while place.step < steps:
            started, reach, measures = time.monotonic(), place.curriculum.reach, []
            keys[:] = [(step, reach) for step in range(place.step, min(place.step + ROUND, steps))]
            for batch in loader:
                _seed(problems.seed, place.step)
                optimiser.param_groups[0]["lr"] = peak * _schedule(place.step, steps)
                measures.append(_learn(network, optimiser, Batch(*(part.to(device) for part in batch))))
                place.step, place.tokens = place.step + 1, place.tokens + batch.tokens.numel()
            loss, exact_match = torch.stack(measures).mean(0).tolist()
            if not loss < torch.inf:
                raise UsageError(f"The loss is {loss} at step {place.step}. Try a lower --learning-rate.")
            place.curriculum.review(exact_match, place.step / steps)
            place.seconds += time.monotonic() - started
            log_metrics(folder, place, length=reach, loss=round(loss, 5), exact_match=round(exact_match, 4))
            show(place.step, f"length {reach}, loss {loss:.3f}, exact match {exact_match:.2f}")
            if (now := time.monotonic()) > next_save:
                save_progress(folder, network, optimiser, place)
                next_save = now + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - now) / SAVING_SHARE)
        save_final(folder, network)


def _learn(network: Network, optimiser: torch.optim.Optimizer, batch: Batch) -> Tensor:
    """One step. Gives its loss, and the share of rows whose every answer token was right."""
    with torch.autocast("cuda", torch.bfloat16, enabled=batch.tokens.is_cuda):
        logits, _ = network(batch.tokens, batch.positions)
    loss = F.cross_entropy(logits.float(), batch.labels, ignore_index=NO_LABEL)
    optimiser.zero_grad()
    (loss + sum(mixer.penalty for mixer in network.mixers)).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
    optimiser.step()
    rows, time = batch.tokens.shape
    missed = batch.positions[batch.in_answer.bool() & (logits.argmax(1) != batch.labels)] // time
    return torch.stack([loss.detach(), (missed.bincount(minlength=rows) == 0).float().mean()])


def _schedule(step: int, steps: int) -> float:
    return min((step + 1) / (WARM_UP_SHARE * steps), 1, (1 - step / steps) / DECAY_SHARE)


def _seed(*key: object) -> None:
    torch.manual_seed(int(digest(*key, size=15), 16))


@contextmanager
def _torch_settings(threaded: bool) -> Iterator[None]:
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")  # bfloat16 products, where the processor has them
    torch.set_num_threads(threads if threaded else 1)
    torch.set_flush_denormal(True)  # Fading states and gradients fill with denormals, which are slow.
    torch.empty(31 << 20, dtype=torch.uint8)  # Once it has freed this, glibc keeps a step's memory for the next step.
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
        torch.set_flush_denormal(False)
