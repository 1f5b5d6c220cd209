"""The authors' data set, from the Hugging Face Hub or a local copy."""

import dataclasses
import math
import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from random import Random
from typing import IO, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harness.core import Gold, Sample, Slot, Style, Tags, Task, UsageError, digest, grouped
from harness.disk import file_hash
from harness.extras import needing_extra
from harness.prompts import nouns_in
from harness.rows import read_rows
from harness.tasks.base import BaseTask
from harness.tasks.render import Problem
from harness.tasks.statebench.draw import Entry, fair_order
from harness.tasks.statebench.solver import final_state, shortcut_credits
from harness.tasks.statebench.wording import wording
from harness.tasks.words import Question, Words

REPOSITORY, REVISION = "allenai/state-bench", "ceb0bbf5e992d2012432a82ef28a76c44ce908ef"
TIERS = ("under_2k", *(f"{2**power}k" for power in range(2, 10)), "1m", "2m_plus")
LEVELS = {"r-trivial": "r_trivial", "aperiodic": "aperiodic", "solvable": "soluble"}
TAGS = {
    "num_variables": "variables",
    "max_dependency_length": "dependency_length",
    "mean_dependency_length": "mean_dependency_length",
    "sensitivity_coverage": "sensitivity_coverage",
    "filler_proportion": "filler_share",
    "filler_distraction": "filler",
    "token_stratum": "tier",
}


class Row(Struct):
    prefix: str
    completion: str
    choices: list[str]
    correct_choice_index: int
    num_variables: int
    surface_variables: list[str]
    surface_values: list[str]
    final_state: list[int]
    tags: Tags = {}


@dataclass(frozen=True)
class Dataset(BaseTask):
    """The rows of allenai/state-bench, which follow the published protocol."""

    config: Annotated[str, Meta(description="FORMATTER--LEVEL, such as integer-code-modular--periodic")] = ""
    tier: Annotated[str, Meta(description=f"the size in tokens: {', '.join(TIERS)}")] = ""
    source: Annotated[str, Meta(description="a local copy: a Parquet or JSONL file, or a folder of them")] = ""

    name = "dataset"
    formats = ("published",)
    lengths = ()
    version = 2
    caveat = "The published protocol has shortcuts. Cells pool every number of variables; see --by variables."
    output_limit = 16_384

    def __post_init__(self) -> None:
        object.__setattr__(self, "tier", self.tier.lower().removeprefix("tokens_"))
        object.__setattr__(self, "config", self.config.lower())
        if self.tier and self.tier not in TIERS:
            raise UsageError.unknown("tier", self.tier, TIERS)
        if self.config:
            if not re.fullmatch(r"[\w.-]+--[\w-]+", self.config):
                raise UsageError(f"{self.config} is not a config. Write one like integer-code-modular--periodic.")
            object.__setattr__(self, "name", self.config)

    @property
    def options(self) -> dict[str, Any]:
        return {"protocol": "published", "tier": self.tier, "source": Path(self.source).name or REPOSITORY}

    def probe(self) -> Slot:
        return next(self.slots("test", 0, (), 1))

    def longest_answer(self, style: Style) -> str:
        completions = (str(row["completion"]) for path in self._files for row in read_rows(path, ["completion"]))
        return max(completions, key=len)

    def parts(self) -> Sequence[Task]:
        """A task for each config, so that levels and formats are never pooled."""
        configs = dict.fromkeys(entry.config for entry in self._entries)
        if not configs or (self.config and self.config not in configs):
            wanted = " ".join(filter(None, [self.config, self.tier]))
            has = f" It has: {', '.join(configs)}." if configs else ""
            raise UsageError(
                f"{self.source or REPOSITORY} has no {wanted or 'StateBench'} rows.{has} Check the options."
            )
        return [self] if self.config else [dataclasses.replace(self, config=config) for config in configs]

    def slot(self, split: str, seed: int, length: int, number: int) -> Slot:
        raise UsageError("The data set has fixed lengths. To choose them, use a level with --set protocol=published.")

    def slots(self, split: str, seed: int, lengths: Sequence[int], samples: int) -> Iterator[Slot]:
        if seed or split != "test":
            raise UsageError("The data set's rows are fixed, so it has no seed or split. Leave them out.")
        rows = grouped((entry for entry in self._entries if entry.config == self.config), lambda entry: entry.length)
        if absent := set(lengths) - set(rows):
            raise UsageError(f"{self.config} has no rows of length {min(absent)}. It has {sorted(rows)}.")
        slots = [
            Slot(entry.id, split, seed, length, number)
            for length in lengths or rows
            for number, entry in zip(range(samples), fair_order(rows[length]), strict=False)
        ]
        self._places.update((slot.id, None) for slot in slots if slot.id not in self._places)
        return iter(sorted(slots, key=lambda slot: (slot.number, slot.length)))

    def _generate(self, slot: Slot, key: str, style: Style, words: Words) -> Problem:
        if style.format not in self.formats:
            raise UsageError("The data set's rows have their own wording. Leave out --format, and choose a config.")
        row = self._row(slot.id)
        try:
            values = [row.surface_values[index] for index in row.final_state]
            gold = Gold(dict(zip(row.surface_variables, values, strict=True)), 1 / math.factorial(row.num_variables))
            name = re.search(rf"(?<!\w){re.escape(row.surface_variables[0])}(?!\w)", row.completion)
            opening = row.completion[: row.completion.index(values[0], name.end() if name else 0)].rstrip()
            if row.choices[row.correct_choice_index] != row.completion:
                raise ValueError("the right choice is not the completion")
        except (ValueError, IndexError) as error:
            raise UsageError(f"The columns of {slot.id} disagree ({error}). Mend or remove that row.") from error
        gold.words = () if all(map(str.isdecimal, row.surface_values)) else row.surface_values
        gold.nouns = nouns_in(row.completion, [*row.surface_variables, *values])
        if style.mode != "generate":
            gold.choices, gold.right_choice, gold.chance = row.choices, row.correct_choice_index, 1 / len(row.choices)
        return Problem(row.prefix, gold, tags=row.tags, ending=(opening, row.completion))

    def fingerprint(self, style: Style) -> str:
        return digest(
            self.version, self.config, self.tier, list(map(file_hash, self._files)), self.wording_for(style).hash
        )

    def solve(self, prompt: str, error_rate: float, random: Random, style: Style) -> dict[str, str]:
        return final_state(prompt, wording("code", 26, 100, filler=False), error_rate, random)

    def shortcuts(self, sample: Sample, style: Style) -> dict[str, float]:
        words = wording("code", int(sample.tags["variables"]), 100, filler=False)
        return shortcut_credits(sample, words, LEVELS.get(self.config.rpartition("--")[2], "general_finite"))

    def wording_for(self, style: Style) -> Words:
        return _published()

    @cached_property
    def _files(self) -> list[Path]:
        root = Path(self.source).expanduser() if self.source else _download(self.config, self.tier)
        if not root.is_dir():
            return [root]
        files = sorted(path for path in root.rglob("*") if path.suffix.lower() in (".parquet", ".jsonl"))
        # The Hub's layout says which files can matter.
        files = [path for path in files if path.parent.name == self.config] or files
        return [path for path in files if not self.tier or _tier_in_name(path) in (None, self.tier)]

    @cached_property
    def _entries(self) -> list[Entry]:
        entries: dict[str, Entry] = {}
        optional = ["token_stratum", "num_variables", "filler_proportion", "filler_distraction", "source_example_id"]
        for path in self._files:
            for row in read_rows(path, ["id", "formatter", "complexity", "num_extra_assignments"], optional):
                tier = str(row["token_stratum"] or "").removeprefix("tokens_") or _tier_in_name(path)
                if self.tier and not tier:
                    raise UsageError(f"{path} does not say which tier its rows are in. Leave out tier.")
                if _id(row) in entries:
                    raise UsageError(
                        f"The row {row['id']} comes twice in {self.source or REPOSITORY}. Remove one copy."
                    )
                if not str(length := row["num_extra_assignments"]).isdecimal():
                    raise UsageError(f"In {path}, the row {row['id']} has the length {length!r}. Mend or remove it.")
                if self.tier in ("", tier):
                    entries[_id(row)] = Entry(
                        id=_id(row),
                        config=f"{row['formatter']}--{row['complexity']}".lower(),
                        length=int(length),
                        variables=str(row["num_variables"]),
                        filler=f"{row['filler_proportion']} {row['filler_distraction']}",
                        lot=digest(str(row["source_example_id"] or row["id"])),
                    )
        return list(entries.values())

    @cached_property
    def _places(self) -> dict[str, tuple[int, int] | None]:
        """For each row that was asked for, where it lies in the spool."""
        return {}

    @cached_property
    def _spool(self) -> IO[bytes]:
        spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, spool.close)
        return spool

    def _row(self, id: str) -> Row:
        """One pass copies the wanted rows to a temporary file, so that any order of asking takes little memory."""
        if not self._places[id]:
            columns = ["id", *(field for field in Row.__struct_fields__ if field != "tags")]
            for raw in (raw for path in self._files for raw in read_rows(path, columns, list(TAGS))):
                if self._places.get(_id(raw), True) is None:
                    tags = {tag: raw[column] for column, tag in TAGS.items() if raw[column] is not None}
                    start = self._spool.seek(0, os.SEEK_END)
                    self._places[_id(raw)] = start, self._spool.write(msgspec.json.encode({**raw, "tags": tags}))
        start, size = self._places[id] or (0, 0)
        self._spool.seek(start)
        try:
            return msgspec.json.decode(self._spool.read(size), type=Row)
        except msgspec.MsgspecError as error:
            raise UsageError(
                f"{id} does not have the data set's columns ({error}). Mend or remove that row."
            ) from error


@cache
def _published() -> Words:
    words = Words("published", [], ["statebench/_published.jinja"])
    words.asked = Question(None, words.parts["question"])
    return words


def _id(row: dict[str, Any]) -> str:
    return f"row-{row['id']}"  # A spreadsheet can take a bare hexadecimal id for a number.


def _tier_in_name(path: Path) -> str | None:
    return match[1] if (match := re.search(r"__tokens_(\w+)", path.name)) else None


def _download(config: str, tier: str) -> Path:
    if not config or not tier:
        raise UsageError(
            "Name the rows to download, as in --set config=integer-code-modular--periodic --set tier=under_2k, "
            "or a local copy, with --set source=PATH."
        )
    with needing_extra("data", "Downloads from the Hub"):
        from huggingface_hub import snapshot_download
    pattern = f"data/{config}/test__tokens_{tier}-*.parquet"
    try:
        root = snapshot_download(REPOSITORY, repo_type="dataset", revision=REVISION, allow_patterns=pattern)
    except Exception as error:  # The client has no one base class for its errors.
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"Cannot download {REPOSITORY}: {cause} For a local copy, use --set source=PATH.") from error
    if not any(Path(root).glob(pattern)):
        raise UsageError(
            f"{REPOSITORY} has no {config} rows in the tier {tier}. Check the config, or try another tier."
        )
    return Path(root) / "data" / config
