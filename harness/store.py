"""Runs on disk: a folder each, with `run.json` and an append-only `records.jsonl`."""

import codecs
import logging
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness.core import Record, Run, UsageError
from harness.disk import exclusive, read_versioned, unwritable, write_json
from harness.scoring.score import Score, score

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST, RECORDS, BATCHES = "run.json", "records.jsonl", "batches"
SECONDS_BETWEEN_SYNCS = 1
REPLACEABLE = ("error", "overflow")  # by a later line with the same id

_decode_record = msgspec.json.Decoder(Record).decode


class Recipe(Struct):
    """What the user asked for, with the paths that `Run` leaves out."""

    model: dict[str, Any]
    task: str
    options: dict[str, Any]
    format: str
    split: str


class Provenance(Struct):
    harness_version: str
    created: str
    updated: str
    reported_models: list[str] = []
    window: int | None = None
    caveat: str = ""
    unfinished_fresh: bool = False  # so that the same command, `--fresh` included, resumes it
    recipe: Recipe | None = None
    asked: dict[int, int] | None = None  # samples at each length, by all commands together; None if it is not known
    unfinished_searches: list[str] = []  # the flags of each horizon search that began and did not end


class Manifest(Struct):
    format_version: int
    run: Run
    provenance: Provenance


class Stored:
    """A run's folder, to read. It need not exist yet."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest, self.run = path, manifest, manifest.run
        self.scores: dict[str, Score] = {}

    @property
    def is_mock(self) -> bool:
        return self.run.model.startswith("mock:")

    def records(self) -> Iterator[Record]:
        with suppress(FileNotFoundError), (self.path / RECORDS).open("rb") as file:
            for number, line in enumerate(file, 1):
                if record := _parse(line):
                    yield record
                elif line.strip() and line.endswith(b"\n"):  # A last line may be torn, or still being written.
                    log.warning("%s, line %d is damaged and is left out. A run asks for it again.", file.name, number)

    def scored_records(self, ids: Iterable[str]) -> Iterator[Record]:
        """For each of these ids, the record that `load` scored."""
        wanted, replaceable = set(ids), dict[str, Record]()
        with suppress(FileNotFoundError), (self.path / RECORDS).open("rb") as file:
            for record in filter(None, map(_parse, file)):
                if not wanted:
                    break
                if record.id in wanted and record.reply.status in REPLACEABLE:
                    replaceable[record.id] = record
                elif record.id in wanted:
                    wanted.remove(record.id)
                    yield record
        yield from (record for id, record in replaceable.items() if id in wanted)

    def load(self, records: Iterable[Record] | None = None) -> "Stored":
        for record in self.records() if records is None else records:
            self._count(record)
        return self

    def _count(self, record: Record) -> None:
        new = score(record)
        if old := self.scores.get(record.id):
            costs = [cost for cost in (old.cost_usd, new.cost_usd) if cost is not None]
            new = (new if old.status in REPLACEABLE else old)._replace(
                cost_usd=sum(costs) if new.cost_usd is not None else None,
                charged_usd=old.charged_usd + new.charged_usd,
            )
        self.scores[record.id] = new

    @contextmanager
    def writing(self, keep_empty: Callable[[], bool] = lambda: False) -> Iterator["Writer"]:
        """Takes the folder for this process alone, and loads it."""
        with exclusive(self.path):
            try:
                with Writer(self) as writer:
                    yield writer
            finally:
                if not any(self.path.glob(f"{BATCHES}/*")) and _is_empty(self.path / RECORDS) and not keep_empty():
                    shutil.rmtree(self.path, ignore_errors=True)


class Writer:
    def __init__(self, stored: Stored) -> None:
        self.stored = stored.load()
        self._synced = 0.0
        try:
            self._save_manifest()
            self._file = (stored.path / RECORDS).open("a+b", buffering=0)
            self._mend_last_line()
        except OSError as error:
            raise unwritable(stored.path, error) from error

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._file, suppress(OSError):  # A full disk has been reported already.
            os.fsync(self._file.fileno())
            self._save_manifest()

    def expect(self, samples: Iterable[tuple[str, int]]) -> None:
        """Notes the ids and lengths that are about to be asked, so that a run cut short is known for one."""
        provenance, scores = self.stored.manifest.provenance, self.stored.scores
        sizes = Counter(score.length for score in scores.values())
        sizes.update(length for id, length in samples if id not in scores)
        # At one length a greater request holds every lesser one, so the greatest count stands for them all.
        provenance.asked = dict(sorted((sizes | Counter(provenance.asked or {})).items()))
        self._save_plan()

    def note_search(self, flags: str, ended: bool) -> None:
        """A search cannot say beforehand what it will ask."""
        provenance = self.stored.manifest.provenance
        others = [search for search in provenance.unfinished_searches if search != flags]
        provenance.asked, provenance.unfinished_searches = provenance.asked or {}, others + [flags] * (not ended)
        self._save_plan()

    def append(self, record: Record) -> None:
        line, start = memoryview(msgspec.json.encode(record) + b"\n"), self._file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(start)
            raise
        self.stored._count(record)
        reported = self.stored.manifest.provenance.reported_models
        if record.reply.model and record.reply.model not in reported:
            reported.append(record.reply.model)
            self._save_manifest()
        if time.monotonic() - self._synced > SECONDS_BETWEEN_SYNCS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _save_plan(self) -> None:
        try:
            self._save_manifest()
        except OSError as error:
            raise unwritable(self.stored.path, error) from error

    def _save_manifest(self) -> None:
        self.stored.manifest.provenance.updated = _now()
        write_json(self.stored.path / MANIFEST, self.stored.manifest)

    def _mend_last_line(self) -> None:
        last = b""
        with (self.stored.path / RECORDS).open("rb") as file:
            for last in file:  # noqa: B007
                pass
        if last.endswith(b"\n") or not last:
            return
        if _parse(last):
            self._file.write(b"\n")
        else:
            self._file.truncate(self._file.seek(0, os.SEEK_END) - len(last))


def locate(out: Path, run: Run, fresh: bool = False) -> Stored:
    """The newest folder of this run, or a new one."""
    name = "--".join([re.sub(r"[^\w.]+", "-", run.model, flags=re.ASCII)[-80:].strip("-."), run.task, run.hash])
    copies = [path.parent.name.removeprefix(name).lstrip("-") or "1" for path in out.glob(f"{name}*/{RECORDS}")]
    newest = max((int(copy) for copy in copies if copy.isdecimal()), default=0)

    def folder(copy: int) -> Path:
        return out / (name if copy == 1 else f"{name}-{copy}")

    if newest and not (folder(newest) / MANIFEST).exists() and not fresh:
        newest -= 1  # so that the manifest is written again in the same folder
    elif newest and (folder(newest) / MANIFEST).exists():
        stored = open_run(folder(newest))
        if not fresh or stored.manifest.provenance.unfinished_fresh:
            return stored
    provenance = Provenance(version("statebench-harness"), _now(), _now(), unfinished_fresh=fresh, asked={})
    return Stored(folder(newest + 1), Manifest(FORMAT_VERSION, run, provenance))


def open_run(folder: Path) -> Stored:
    next_step = "Delete that one file and run the same command. The replies are kept."
    return Stored(folder, read_versioned(folder / MANIFEST, Manifest, FORMAT_VERSION, next_step))


def find_runs(folders: Iterable[Path]) -> list[Stored]:
    paths: dict[Path, Path] = {}
    for given in folders:
        folder = given.parent if given.name in (MANIFEST, RECORDS) else given
        if not (found := sorted(folder.rglob(MANIFEST))):
            raise UsageError(f"There are no runs in {given}. Give the folder that `harness run --out` wrote to.")
        paths |= {path.resolve(): path.parent for path in found}
    return [open_run(folder) for folder in paths.values()]


def _parse(line: bytes) -> Record | None:
    try:
        return _decode_record(line.removeprefix(codecs.BOM_UTF8))
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def _is_empty(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
