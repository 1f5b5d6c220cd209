"""Output that outlives its reader, as after `| head`: the command ends its work, and keeps its exit status."""

import io
import os
import sys
from pathlib import Path
from typing import Any, TextIO


class Pipe(io.FileIO):
    broken = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.broken = True
            # The descriptor itself is replaced, since libraries and child processes write to it too.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            return super().write(data)


def guard_streams() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout, "utf-8"), _guarded(sys.stderr, None)


def reader_left() -> bool:
    """Whether some of what was written to standard output could not be delivered."""
    pipe = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(pipe, Pipe) and pipe.broken


def _guarded(stream: TextIO, encoding: str | None) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(encoding=encoding)
    if stream.isatty():
        return stream
    pipe = io.BufferedWriter(Pipe(stream.fileno(), "w", closefd=False))
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=by_line)
