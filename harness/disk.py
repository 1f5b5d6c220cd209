"""Writing to disk so that a crash or a second process spoils nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from harness.core import UsageError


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
        raise unwritable(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: object) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def write_whole(path: Path, content: bytes) -> None:
    """A crash leaves the old file or the new one."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write to {path} ({error.strerror}). Free some space, or give another --out.")
