"""Runs a study's jobs, each in a process of its own, so that one that dies takes no other with it."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

ATTEMPTS = 3  # for a process that is killed. Each goes on from the last checkpoint.


async def run_jobs(
    folders: Iterable[Path], devices: list[str], threads: int, report: Callable[[Path, str], None]
) -> None:
    """One job at a time for each entry of `devices`. `report` gets each folder, and why its job failed, if it did."""
    waiting = iter(folders)

    async def work(device: str) -> None:
        for folder in waiting:
            report(folder, await _run(folder, device, threads))

    await asyncio.gather(*map(work, devices))


async def _run(folder: Path, device: str, threads: int) -> str:
    command = sys.executable, "-P", "-m", "harness.lab.job", str(folder), device
    for _ in range(ATTEMPTS):
        process = await asyncio.create_subprocess_exec(
            *command, stderr=asyncio.subprocess.PIPE, env={**os.environ, "OMP_NUM_THREADS": str(threads)}
        )
        try:
            _, errors = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if process.returncode == 0:
            return ""
        if (process.returncode or 0) > 0:
            return errors.decode(errors="replace").strip().rpartition("\n")[2] or "It failed."
    return f"Its process was killed {ATTEMPTS} times. If memory is short, try fewer --workers."
