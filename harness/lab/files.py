"""What the lab's folders share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from harness.core import UsageError
from harness.store import write_whole


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Makes a folder, and takes it for this process alone."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock", blocking=False, thread_local=False)
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"Another process is running {folder}. Wait for it to end, or stop it.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder} ({error.strerror}). Free some space, or give another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: object) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")
