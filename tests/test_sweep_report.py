"""Reports of a grid of runs, of large runs, and of why answers were wrong."""

import itertools
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import harness
from harness import Model, Problems, Report, UsageError
from harness.core import Reply

from conftest import cli
from planted import plant

MODELS = ["mock:oracle", "mock:noisy:0.1", "mock:noisy:0.02", "mock:noisy:0.005"]
HEADINGS = [f"{format} format, {n} variables" for format in ("Code", "Rooms") for n in (5, 8, 16)]

pytestmark = pytest.mark.xdist_group("sweep")  # They share a grid.


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    for variables, format, model in itertools.product((16, 5, 8), ("rooms", "code"), MODELS):
        problems = Problems("statebench", length=[8, 32], samples=2, format=format, options={"variables": variables})
        harness.run(model, problems, out=out)
    return out


def texts(path):
    elements = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return [", ".join(element.itertext()) for element in elements]


def test_a_grid_fits_a_screen_and_says_how_to_get_the_rest(grid):
    lines = cli("report", grid).stdout.splitlines()
    assert len(lines) <= 50 and max(len(line) for line in lines if str(grid) not in line) <= 100
    assert [line for line in lines if "format" in line] == HEADINGS
    assert " ".join(lines).count("strict protocol") == 1
    detail = next(line for line in lines if line.startswith("Every length")).partition("harness ")[2]
    assert cli(detail).stdout.count("95% interval") == 96
    one_length = Report(grid, where="length=32").overview()
    assert "Exact match (%)" in one_length and one_length.count("mock:oracle (a mock)") == 6
    assert Report(grid, where="format=code,variables=5,model=mock").overview().count("per variable") == 4


def test_a_grid_s_summary_is_one_table(grid):
    report = Report(grid)
    for form, start in {"text": "General finite", "markdown": "|:--|", "latex": r"\begin{tabular}"}.items():
        text = report.text("summary", form)
        assert text.count(start) == 1 and text.count("mock:oracle") == 6
        assert re.findall(r"\w+ format, \d+ variables", text) == HEADINGS
    assert len(report.rows("summary")) == 96
    assert [row["model"] for row in report.rows("summary")[:16:4]] == [*MODELS[:0:-1], MODELS[0]]


def test_a_grid_s_figure_fits_a_page_along_any_axis(grid):
    for axis, title in {"updates": "Length (updates)", "Variables": "Variables"}.items():
        Report(grid).save_figure(f"{axis}.svg", axis=axis)
        size = ElementTree.parse(f"{axis}.svg").getroot().attrib
        assert int(size["width"]) < 760 and int(size["height"]) < 9 / 6.5 * int(size["width"])
        assert texts(f"{axis}.svg").count(title) == 4
        assert Path(f"{axis}.svg").read_text().count('aria-roledescription="point"') == 192
    assert [text for text in texts("updates.svg") if "format" in text] == HEADINGS


@pytest.mark.parametrize(
    ("where", "runs"),
    [
        ("Format=CODE", 48),
        (["variables=5, 16", "task=General-Finite"], 16),
        (["variables=5", "VARIABLES=8.0"], 64),
        ({"model": ["noisy:0.1", "mock"], "variables": 8, "filler": None}, 16),
        ("task=statebench,max-output-tokens=32768", 96),
    ],
)
def test_where_as_people_type_it(grid, where, runs):
    assert len({cell.folder for cell in Report(grid, where=where).cells()}) == runs


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("variable=5", "Did you mean variables? Choose from: model, task, format"),
        ("variables=5,6", "No run has variables=6. These runs have 5, 8 and 16."),
        ("length=9", "These runs have 8 and 32."),
        ("code", "Write NAME=VALUE"),
    ],
)
def test_a_wrong_where_names_what_there_is(grid, where, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        Report(grid, where=where).cells()


def test_where_takes_request_settings_and_leaves_a_gate_its_verdict():
    two = Problems("soluble", length=[8, 16], samples=2)
    plant("a", two, lambda sample, _: sample.length == 8, {"system": "Be brief, please.", "param": {"x": {"y": 1}}})
    plant("b", two, lambda *_: False, {"temperature": 0.5})
    assert [cell["model"] for cell in json.loads(cli("report --where temperature=.5 --json").stdout)] == ["b", "b"]
    cli("report --fail-under 1 --where length=8 --where x.y=1 --where", "system=be brief, please.")
    with pytest.raises(UsageError, match="together"):
        Report(where="model=a,temperature=0.5")


def test_checkpoints_sort_as_numbers_and_each_has_its_own_colour():
    steps = [250 * 2**power for power in range(16)]
    for step in reversed(steps):
        plant(f"hf:olmo-3@step{step}", Problems("soluble", length=8, samples=1), lambda *_: True)
    assert [row["model"] for row in Report().rows("summary")] == [f"hf:olmo-3@step{step}" for step in steps]
    Report().save_figure("lines.svg")
    points = [e for e in ElementTree.parse("lines.svg").iter() if e.get("aria-roledescription") == "point"]
    assert len({point.get("fill") for point in points}) == 16
    Report().save_figure("steps.svg", axis="model")
    assert {"250", "N in the model's name"} <= set(texts("steps.svg")) and "stepN" in " ".join(texts("steps.svg"))


def placed(element, x=0, y=0):
    """Each element of an SVG, with its place on the page."""
    if move := re.match(r"translate\((\S+?),(\S+?)\)", element.get("transform", "")):
        x, y = x + float(move[1]), y + float(move[2])
    yield element, x, y
    for child in element:
        yield from placed(child, x, y)


@pytest.mark.parametrize("seed", range(3))
def test_in_a_grid_with_gaps_each_score_is_under_its_own_headings(seed):
    tasks = {"aperiodic": "Aperiodic", "soluble": "Soluble", "general_finite": "General finite"}
    rows = {"No filler": {}, "Easy filler": {"filler": "easy"}, "Hard filler": {"filler": "hard"}}
    cells, expected = random.Random(seed).sample([*itertools.product(tasks, rows)], 5), {}
    for right, (task, row) in enumerate(cells):
        problems = Problems(task, length=8, samples=10, options=rows[row])
        plant(f"model-{right % 2}", problems, lambda _, number, right=right: number < right)
        expected[10 * right] = tasks[task], row
    Report().save_figure("gaps.svg")
    drawn = list(placed(ElementTree.parse("gaps.svg").getroot()))
    words = {next(e.itertext(), ""): (x, y) for e, x, y in drawn if e.tag.endswith("text")}
    found = {
        int(re.search(r"Exact match: (\d+)%", e.get("aria-label"))[1]): (
            min(words.keys() & tasks.values(), key=lambda heading: abs(words[heading][0] - x)),
            min(words.keys() & rows, key=lambda heading: abs(words[heading][1] - y)),
        )
        for e, x, y in drawn
        if e.get("aria-roledescription") == "point"
    }
    assert found == expected


def test_a_setting_that_only_some_runs_have_makes_no_stray_row():
    for options in ({}, {"filler": "hard"}):
        harness.run("mock", Problems("soluble,aperiodic", length=8, samples=1, options=options))
    Report().save_figure("filler.svg")
    assert texts("filler.svg").count("Exact match") == 1 and "undefined" not in texts("filler.svg")


def test_a_point_s_tokens_are_those_of_its_scored_samples():
    replies = [Reply("ok", "?", input_tokens=1000), Reply("truncated", input_tokens=1200)]
    plant("a", "soluble", lambda _, number: replies[number] if number < 2 else Reply("overflow", input_tokens=5000))
    (cell,) = harness.read_report()
    assert (cell.prompt_tokens, cell.input_tokens) == (1100, 12_200)


def test_mistakes_in_samples_tables_and_show():
    harness.run(Model("mock:copying:0.5"), Problems("general_finite", length=[16, 32], samples=6))
    plant("right", "soluble", lambda *_: True)
    report = Report()
    failed, rows = report.rows("samples", failed=True), report.rows("mistakes")
    assert failed and {sample["mistake"] for sample in failed} == {"duplicated"}
    assert [sample["mistake"] for sample in report.rows("samples")].count(None) == 16 - len(failed)
    assert sum(row["count"] for row in rows if row["mistake"] == "duplicated") == len(failed)
    assert sum(row["by_guess"] for row in rows) == pytest.approx(len(failed), abs=0.01)
    assert re.search(r"Duplicated.*\n.*100 \(\d+\)", report.text("mistakes"))
    cause = harness.show().diagnosis
    assert f"decide {cause.variable}" in (text := cli("show").stdout) and "\n".join(cause.statements) in text
    with pytest.raises(UsageError, match="no wrong answer"):
        Report(where="model=right").text("mistakes")


def test_large_runs_are_scored_alike_in_several_processes(monkeypatch, caplog):
    problems = Problems("soluble,aperiodic", length=16, samples=4, draws=3)
    for folder in harness.run("mock:noisy:0.05", problems).folders:
        with (folder / "records.jsonl").open("a") as file:
            file.write("damaged\n")
    alone = Report().rows("cells"), Report().rows("samples")
    caplog.clear()
    monkeypatch.setattr("harness.report.loading.BYTES_A_PROCESS", 1)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    report = Report()
    assert (report.rows("cells"), report.rows("samples")) == alone
    assert sorted(record.name for record in caplog.records) == ["harness.report.loading", "harness.store.stored"]
    monkeypatch.setattr("sys.executable", "no-such-program")
    assert Report().rows("cells") == alone[0]
