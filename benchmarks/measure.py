"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mb: float


def process_cost(command: list[str], folder: str, environment: dict[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **(environment or {})}, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(log.read().decode()[-3000:])
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(round(usage.ru_utime + usage.ru_stime, 2), round(peak_bytes / 1e6))


def save(name: str, results: object) -> None:
    machine = {"cores": os.cpu_count(), "architecture": platform.machine(), "python": platform.python_version()}
    text = json.dumps({"machine": machine, "results": results}, indent=2)
    (Path(__file__).parent / "results" / f"{name}.json").write_text(text + "\n")
    print(text)
