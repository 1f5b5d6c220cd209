"""Reading stored runs."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness.api.files import File, destination, save
from harness.core import UsageError, choose, grouped, snake_case
from harness.report import charts, kinds, layout, tables
from harness.report.cells import Cell, summarize
from harness.report.csv import as_csv
from harness.report.grid import every_cell, grid
from harness.report.loading import loaded
from harness.report.markup import FORMS
from harness.report.mistakes import diagnose
from harness.report.pairs import Pair, pairs
from harness.report.remake import prompt_of
from harness.report.samples import SampleRow, Shown, failures, sample_rows, show_command, shown
from harness.report.sections import Sweep, sweeps
from harness.report.settings import Where, chosen, conditions, matching, natural, settings, task_order
from harness.report.summary import Summary, summaries
from harness.report.text import as_argument, as_json, printable
from harness.report.unfinished import why_unfinished
from harness.store import Stored, find_runs

TABLES = ("cells", "summary", "pairs", "mistakes", "samples")
MOST_LISTED = 10
NOTHING = {
    "pairs": "No two runs were scored on the same samples. Run two models with the same task, format, mode, "
    "options and seed.",
    "mistakes": f"These runs have no wrong answer whose cause can be found. {kinds.UNKNOWN}",
}


class Report:
    """The runs under these folders, or under `results`, scored once for every use.

    `where` keeps the runs with these settings: `{"variables": [8, 16], "format": "code"}`, or `"variables=8,16"`.
    """

    def __init__(self, *folders: File, where: Where | None = None) -> None:
        runs, wanted = _find(folders), conditions(where or {})
        self._arguments = [as_argument(Path(folder).expanduser()) for folder in folders]
        self._arguments += [f"--where={name}={value}" for name, values in wanted.items() for value in values]
        self._lengths = wanted.pop("length", None)
        kept = matching([settings(stored.run) for stored in runs], wanted)
        self._runs = [stored for stored, keep in zip(runs, kept, strict=True) if keep]
        self._unfinished: dict[Path, str] = {}

    def cells(self, by: str | None = None) -> list[Cell]:
        """A cell for each run and length. `by` splits them by a tag."""
        runs = self._loaded.values()
        if tag := by and snake_case(by):
            tags = {name for stored in runs for score in stored.scores.values() for name in score.tags}
            if tag not in tags:
                raise UsageError.unknown("tag", tag, sorted(tags))
        return [cell for run in runs for cell in summarize(run, run.scores.values(), tag, self._unfinished[run.path])]

    def rows(self, table: str = "cells", *, by: str | None = None, failed: bool = False) -> list[dict[str, Any]]:
        """The cells, summary, pairs, mistakes or samples, as `pandas.DataFrame` takes them."""
        return list(map(msgspec.to_builtins, self._structs(_table(table, by, failed), by, failed)[1]))

    def text(self, table: str = "cells", form: str = "text", *, by: str | None = None, failed: bool = False) -> str:
        """A table as text, markdown, latex, csv or json. `failed` leaves out the samples that are right."""
        table, form = _table(table, by, failed), choose("form", form, [*FORMS, "csv", "json"])
        if form == "json":
            return as_json(self._structs(table, by, failed)[1])
        if form == "csv":
            return printable(as_csv(*self._structs(table, by, failed)))
        if (table, form) == ("cells", "text"):
            return printable(every_cell(self.cells(by)))
        if table == "samples" or by:
            raise UsageError(f"{'--by' if by else '--table samples'} has no {form} form. Use --csv or --json.")
        build = tables.BUILDERS.get(table) or partial(kinds.mistake_tables, runs=self._loaded)
        if not (built := [each for sweep in self._sweeps for each in build(sweep)]):
            raise UsageError(NOTHING[table])
        return printable("\n\n\n".join(map(FORMS[form], built)))

    def overview(self) -> str:
        """What `harness report` prints: every cell of a few runs, or one figure for each run of a sweep."""
        return printable(grid(self.cells()))

    def save_html(self, path: File, *, overwrite: bool = False) -> None:
        """Write the page. It replaces an earlier page of the harness's without being told to."""
        from harness.report.page import Subject, page

        path = destination(path, "page", overwrite)
        save(path, page(Subject(self._sweeps, self._loaded, self._arguments)).encode())

    def save_figure(self, path: File, *, axis: str = "updates", overwrite: bool = False) -> None:
        """Draw accuracy as .svg, .png or .pdf, against updates, tokens or any setting that varied."""
        path = destination(path, "figure", overwrite)
        axis, palette = layout.axis_named(axis, self._sweeps), layout.palette_of(self._sweeps)
        figures = [layout.figure(s, axis) for s in self._sweeps if axis in (*charts.X_TITLES, *layout.axes(s))]
        scored = [figure for figure in figures if figure.points] or figures
        save(path, charts.drawn([(figure.caption, figure.chart(palette)) for figure in scored], path.suffix))

    @cached_property
    def _loaded(self) -> dict[str, Stored]:
        runs = loaded(self._runs)
        # A run with no reply has no cell, so the others speak for it.
        beside = next(filter(None, (why_unfinished(stored) for stored in runs if not stored.scores)), "")
        self._unfinished = {stored.path: why_unfinished(stored) or beside for stored in runs}
        if self._lengths:
            kept = chosen("length", self._lengths, list({s.length for run in runs for s in run.scores.values()}))
            for stored in runs:
                stored.scores = {name: score for name, score in stored.scores.items() if score.length in kept}
        return {str(stored.path): stored for stored in runs}

    @cached_property
    def _sweeps(self) -> list[Sweep]:
        cells, runs = grouped(self.cells(), lambda cell: cell.folder), self._loaded
        if not cells:
            raise UsageError("These runs have no replies yet. Wait for some, or run the same command to resume.")
        oldest_first = sorted(cells, key=lambda folder: runs[folder].manifest.provenance.created)
        scores = {folder: stored.scores.values() for folder, stored in runs.items()}
        return sweeps((cell for folder in oldest_first for cell in cells[folder]), scores)

    def _structs(self, table: str, by: str | None, failed: bool) -> tuple[type[Struct], Sequence[Struct]]:
        if table == "summary":
            return Summary, [row for sweep in self._sweeps for row in summaries(sweep).values()]
        if table == "pairs":
            return Pair, [pair for sweep in self._sweeps for section in sweep.sections for pair in pairs(section)]
        if table == "mistakes":
            runs = (run for sweep in self._sweeps for run in kinds.mistake_rows(sweep, self._loaded))
            return kinds.Mistakes, [row for _, _, rows in runs for row in rows]
        if table == "samples":
            every = self._loaded.values()
            return SampleRow, [row for run in every for row in sample_rows(run, kinds.diagnoses(run), failed)]
        return Cell, self.cells(by)


def read_report(*folders: File, by: str | None = None, where: Where | None = None) -> list[Cell]:
    """A cell for each run and length under these folders, or under `results`. `by` splits them by a tag."""
    return Report(*folders, where=where).cells(by)


def show(*folders: File, id: str | None = None, format: str | None = None) -> Shown:
    """One stored sample. With no `id`, it is the shortest that failed. `format` is the path of a run's own template."""
    runs = loaded(_find(folders))
    if id:
        # The end of an id is a hash, which need not be typed.
        start = f"{id.strip().lower()}-"
        found = [(stored, known) for stored in runs for known in stored.scores if f"{known.lower()}-".startswith(start)]
        found = [(stored, known) for stored, known in found if "#" in id or known == stored.scores[known].id]
    else:
        failed = [(stored, score) for stored in runs for score in failures(stored.scores.values())[:1]]
        choices = failed or [(stored, score) for stored in runs for score in stored.scores.values()]
        found = [(stored, score.episode) for stored, score in sorted(choices, key=lambda choice: choice[1].length)[:1]]
    if not found:
        wanted = f"sample with the id {id}" if id else "sample"
        raise UsageError(f"These runs hold no {wanted}. `harness report --table samples --csv` lists the ids.")
    if len(found) > 1:
        choices_left = "".join(f"\n  {show_command(stored, known)}" for stored, known in found[:MOST_LISTED])
        raise UsageError(f"{len(found):,} stored samples match {id}. Name one, as in:{choices_left}")
    stored, known = found[0]
    record = next(stored.scored_records([known]))
    return shown(stored, record, partial(prompt_of, template=format), next(diagnose(stored, [record], format), None))


def _find(folders: Sequence[File]) -> list[Stored]:
    def place(stored: Stored) -> tuple[object, ...]:
        return natural(stored.run.model), task_order(stored.run.task), stored.manifest.provenance.created

    return sorted(find_runs(Path(folder).expanduser() for folder in folders or ["results"]), key=place)


def _table(given: str, by: str | None, failed: bool) -> str:
    if (table := choose("table", given, TABLES)) != "cells" and by:
        raise UsageError(f"--by splits only the cells. Leave out --by or --table {table}.")
    if failed and table != "samples":
        raise UsageError("--failed chooses among samples. Add --table samples, with --csv or --json.")
    return table
