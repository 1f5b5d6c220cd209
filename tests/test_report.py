"""Tables, comparisons, stored samples and the gate."""

import csv
import html
import io
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path
from random import Random

import numpy as np
import pandas
import pytest
from markdown_it import MarkdownIt
from scipy.stats import multinomial

import harness
from harness import Model, Problems, Report, UsageError
from harness.cli import app
from harness.core import Reply
from harness.horizon.fit import fit
from harness.horizon.sides import Tally
from harness.report.pairs import paired_interval
from harness.report.recipe import commands
from harness.store import find_runs

from conftest import FIXTURES, HARNESS, ROOT, cli, records
from planted import HOSTILE, plant

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def test_pairs_count_only_the_samples_that_both_were_scored_on():
    plant("a", Problems("soluble", length=[8, 16], samples=10), lambda sample, number: number < 7)
    plant(
        "b",
        Problems("soluble", length=[8, 32], samples=12),
        lambda sample, number: Reply("overflow") if number == 1 else number % 2 == 0,
    )
    at_8, overall = json.loads(cli("report --table Pairs --json").stdout)
    assert overall == {**at_8, "length": None}
    keys = ("first", "second", "length", "n", "only_first", "only_second", "difference")
    assert [at_8[key] for key in keys] == ["a", "b", 8, 9, 2, 1, 1 / 9]
    assert at_8["low"] < 0 < 1 / 9 < at_8["high"]
    assert Report().text("pairs").count("+11.1 (-30.4 to +48.6)") == 2


def test_pairs_agree_with_a_join_of_the_samples():
    for rate in (0.01, 0.03, 0.1):
        harness.run(f"mock:noisy:{rate}", Problems("soluble,general_finite", length=[8, 32], samples=15))
    report = Report()
    samples = pandas.DataFrame(report.rows("samples"))
    joined = samples.merge(samples, on=["task", "id", "length"]).query("model_x < model_y")
    lead = (joined.correct_x * 1 - joined.correct_y * 1).groupby([joined.task, joined.model_x, joined.model_y]).mean()
    overall = [pair for pair in report.rows("pairs") if pair["length"] is None]
    found = {(p["task"], p["first"].split()[0], p["second"].split()[0]): p["difference"] for p in overall}
    assert found == pytest.approx(lead.to_dict()) and len(found) == 6
    assert pandas.DataFrame(report.rows()).correct.sum() == samples.correct.sum()


@pytest.mark.parametrize("n", [10, 20, 60])
def test_the_paired_interval_covers_the_true_difference(n):
    outcomes = np.array([(b, c, n - b - c) for b in range(n + 1) for c in range(n + 1 - b)])
    low, high = np.array([paired_interval(n, b, c) for b, c, _ in outcomes.tolist()]).T
    coverages = [
        multinomial.pmf(outcomes, n, [p, q, 1 - p - q]) @ ((low <= p - q) & (p - q <= high))
        for p in (0.02, 0.1, 0.25, 0.4, 0.6)
        for q in (0.01, 0.1, 0.2, 0.35)
    ]
    assert min(coverages) > 0.92 and 0.945 < np.mean(coverages) < 0.98


@pytest.mark.parametrize(
    "other",
    [{"options": {"protocol": "published"}}, {"mode": "choice"}, {"format": "rooms"}, {"split": "train"}, {"seed": 1}],
)
def test_unlike_runs_are_never_paired_or_shown_alike(other):
    plant("a", "soluble", lambda *_: True)
    plant("b", Problems("soluble", length=8, samples=4, **other), lambda *_: True)
    report = Report()
    first, second = report.rows("summary")
    assert first["setting"] != second["setting"] or (first["label"], second["label"]) == ("a, seed=0", "b, seed=1")
    headings = re.findall(r"^\| \*\*(.*)\*\*", report.text("summary", "markdown"), re.MULTILINE)
    assert len(set(headings)) == (0 if "seed" in other else 2)
    with pytest.raises(UsageError, match="No two runs"):
        report.text("pairs")


def test_every_run_has_a_row_that_says_how_it_differs():
    five = Problems("soluble", length=8, samples=5)
    harness.run("mock", five)
    harness.run("mock", five, fresh=True)
    harness.run(Model("mock", max_output_tokens=99), five)
    for effort in ("low", "high"):
        plant("gpt", five, lambda *_: True, {"effort": effort})
    for task in ("soluble", "aperiodic"):
        plant(f"checkpoint:{task}-gdn-0", task, lambda *_: True, {"training_length": 64, "weights": task})
    assert [row["label"] for row in Report().rows("summary")] == [
        *["checkpoint:*-gdn-0"] * 2,
        *("gpt, effort=low", "gpt, effort=high"),
        *(f"mock:oracle (a mock), limit={rest}" for rest in ("99", "32768", "32768, run 2")),
    ]


def test_the_interval_for_the_50_percent_length_covers_planted_curves():
    random, covered, ratios = Random(0), 0, []
    for _ in range(150):
        horizon, steepness, chance = 2 ** random.uniform(4, 10), random.uniform(1, 3), random.choice([0, 0.2])
        odds = 0.5 / (0.5 - chance)
        shares = {n: chance + (1 - chance) / (1 + odds * (n / horizon) ** steepness) for n in (8, 32, 128, 512, 2048)}
        _, low, high = fit([Tally(n, random_count(random, share), 20, chance) for n, share in shares.items()])
        covered += (low or 0) <= horizon <= (high or math.inf)
        ratios.append(high / low if low and high else math.inf)
    assert covered >= 135 and np.median(ratios) < 4  # the step between lengths


def random_count(random, share):
    return sum(random.random() < share for _ in range(20))


def test_the_summary_claims_no_length_that_was_not_seen():
    problems = Problems("soluble", length=[8, 16, 64], samples=20)
    plant("always", problems, lambda *_: True)
    plant("never", problems, lambda *_: Reply("refused"))
    plant("cliff", problems, lambda sample, _: sample.length < 64)
    plant("small", problems, lambda sample, _: sample.length < 64 or Reply("overflow"))
    plant("unheard", problems, lambda *_: Reply("error"))
    rows = Report().text("summary", "markdown").splitlines()
    for row in [r"always | \> 64", r"never | \< 8 (60 refused)", "cliff | 32 (16–64)", r"small | \> 16 (20 overflow)"]:
        assert f"| {row} |" in rows
    assert "| unheard | - (nothing scored; 60 error) |" in rows
    plant("coin", Problems("soluble", length=8, options={"variables": 2}), lambda _, number: number % 2 == 0)
    assert "chance is 50%" in Report().text("summary")


def test_paper_tables_hold_the_figures_and_what_affects_them():
    plant("a", Problems("soluble", length="8..512", samples=4), lambda _, n: n < 3 or Reply("truncated"))
    assert "| a | 75.0 (30.1–95.4; 1 truncated) |" in cli("report --markdown").stdout
    latex = cli("report --latex").stdout
    assert latex.count("75.0") == latex.count("30.1--95.4") == latex.count("1 truncated") == 7


def test_terminal_tables_fit_80_columns():
    for rate in (0.001, 0.02):
        harness.run(Model(f"mock:noisy:{rate}", window=2000), Problems("statebench", length="8..1024", samples=2))
    plant("hf:" + "long-name/" * 5, "general_finite", lambda *_: True, {"effort": "a fair amount of it"})
    for table in ("summary", "pairs"):
        text = Report().text(table)
        assert max(map(len, text.splitlines())) <= 80 and "General finite" in text and not CONTROL.search(text)


@pytest.fixture
def hostile():
    reply = Reply("ok", f"=cmd|{HOSTILE}", reasoning=HOSTILE)
    plant("[a]\n@b", "soluble", lambda *_: True)
    return plant(f"=1+{HOSTILE}", "soluble", lambda *_: reply), reply.text


def test_hostile_text_stays_text_in_a_terminal_and_a_spreadsheet(hostile):
    _, reply = hostile
    report = Report()
    texts = {(table, form): report.text(table, form) for table in ("cells", "summary", "pairs") for form in FORMS}
    texts |= {("samples", form): report.text("samples", form) for form in ("csv", "json")}
    shown = cli("show").stdout
    assert not any(map(CONTROL.search, [*texts.values(), shown]))
    assert r"[bold red]rich[/] \x1b[2J\x9b31m\u202e" in shown
    assert json.loads(texts["samples", "json"])[0]["reply"] == reply
    fields = [field for (_, form), text in texts.items() if form == "csv" for row in rows_of(text) for field in row]
    assert any(field.startswith("'=cmd") for field in fields)
    assert not any(field.startswith(("=", "+", "@")) for field in fields)


FORMS = ("text", "markdown", "latex", "csv", "json")


def rows_of(text):
    return csv.reader(io.StringIO(text))


def test_hostile_text_stays_text_in_markdown_and_latex(hostile):
    visible = f"=1+{HOSTILE}".encode("unicode_escape").decode().replace("\\\\", "\\")
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(Report().text("pairs", "markdown"))
    assert set(re.findall(r"<(\w+)", rendered)) == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert visible in html.unescape(rendered) and ">[a] @b</td>" in rendered
    latex = Report().text("cells", "latex")
    assert r"\textbackslash{}input\{x\} \$\_\textasciicircum{}\textasciitilde{}\#\%\&\textbar{}{`}{*}{-}-" in latex
    assert "\n{[}a{]} @b & 100.0" in latex


def test_show_prints_the_prompt_that_was_sent_and_how_the_reply_was_read():
    problems = Problems("soluble", length=[8, 64], samples=3, seed=5, format="rooms", options={"variables": 3})
    asked = list(harness.sample(problems))[3]
    (first, value), *_ = asked["state"].items()
    plant("a", problems, lambda sample, _: sample.id != asked["id"] or f"ANSWER: {first} = {value}")
    text = cli("show").stdout
    assert asked["prompt"] in text and text.partition("outcome: wrong")[2].count("wrong") == 2
    assert [first, value, value] in map(str.split, text.splitlines())
    shown = json.loads(cli("show results SOLUBLE-64-1 --json").stdout)
    assert (shown["id"], shown["gold"], shown["answer"]) == (asked["id"], asked["state"], {first: value})
    folder = plant("b", problems, lambda *_: True)
    assert f"harness show {folder} {asked['id']}" in cli("show soluble-64-1", status=2).stderr
    with pytest.raises(UsageError, match="no sample with the id"):
        harness.show(id="soluble-6")


def test_show_gives_the_reply_that_is_scored_and_the_options_that_were_ranked():
    one = Problems("soluble", length=8, samples=1, mode="loglik")
    harness.run(Model("mock", window=10), one)
    harness.run(Model("mock", window=10_000), one)
    shown = harness.show()
    assert (len(records()), shown.outcome, len(Report().rows("samples"))) == (2, "right", 1)
    assert max(shown.options, key=lambda option: option.mean_logprob).right


def test_a_template_is_loaded_only_when_named_and_only_the_true_prompt_is_shown():
    template = Path(shutil.copy(ROOT / "examples/jars.jinja", "."))
    problems = Problems("soluble", length=8, samples=1, format="jars.jinja")
    harness.run("mock", problems)
    assert harness.show().prompt is None and "--format" in harness.show().why_no_prompt
    assert harness.show(format="jars.jinja").prompt == next(harness.sample(problems))["prompt"]
    Path("pots.jinja").write_text(template.read_text().replace("jar", "pot"))
    assert "template has changed" in harness.show(format="pots.jinja").why_no_prompt


def test_show_finds_a_row_of_the_data_set():
    problems = Problems("dataset", options={"source": str(FIXTURES / "published-rows.jsonl")})
    harness.run("mock", problems)
    row = list(harness.sample(problems))[-1]
    assert harness.show(id=row["id"]).prompt == row["prompt"]


def test_the_commands_of_a_run_make_the_same_run():
    unnoted = Problems("aperiodic", length=8, samples=2, format="cubes", mode="choice", options={"variables": 5})
    manifest = harness.run("mock:noisy:0.05", unnoted).folders[0] / "run.json"
    manifest.write_text(manifest.read_text().replace('"recipe"', '"unread"'))  # as before runs noted their recipe
    shutil.copy(ROOT / "examples/jars.jinja", "my $jars.jinja")
    flags = {"format": "./my $jars.jinja", "seed": 3, "mode": "choice", "options": {"variables": 4}}
    for length, samples in ((8, 3), (16, 1)):
        harness.run(
            Model("mock:random", max_output_tokens=99), Problems("soluble", length=length, samples=samples, **flags)
        )
    Path("results").rename("first")
    assert_made_again("first", 6)


def assert_made_again(folder, count, *more):
    environment = {**os.environ, "PATH": f"{Path(HARNESS).parent}{os.pathsep}{os.environ['PATH']}"}
    lines = [line for stored in find_runs([Path(folder)]) for line in commands(stored.load())]
    Path(folder).rename("kept")
    subprocess.run(" && ".join([*lines, *more]), shell=True, check=True, capture_output=True, env=environment)
    first, again = records("kept"), records(folder) + records()
    for record in first + again:
        record["gold"].pop("nouns", None)  # An earlier release stored none.
    assert sorted(first, key=str) == sorted(again, key=str) and len(again) == count


def test_the_commands_for_imported_replies_and_for_another_split():
    problems = Problems("soluble", length=8, samples=2, seed=4)
    harness.export(problems, "theirs.jsonl")
    Path("REPLIES").write_text("id,reply\n" + "".join(f"{r['id']},{r['answer']}\n" for r in harness.sample(problems)))
    harness.score("REPLIES", "theirs.jsonl", model="their model", out="first")
    harness.run("mock", Problems("soluble", length=8, samples=2, split="train"), out="first")
    assert_made_again("first", 4, "harness score REPLIES --problems problems-*.jsonl --model 'their model'")


def test_a_command_holds_no_credentials(server):
    url = server.url.replace("://", "://user:secret-word@")
    (folder,) = harness.run(Model("compatible:served", base_url=url), Problems("soluble", length=8, samples=1)).folders
    (line,) = commands(find_runs([folder])[0].load())
    assert server.url in line and "secret-word" not in line + (folder / "run.json").read_text()


def test_pass_marks_as_people_type_them():
    plant("a", Problems("soluble", length=8, samples=100), lambda _, number: number < 57)
    cells = harness.read_report()
    assert not any(harness.fail_under(cells, mark) for mark in (0.57, "57%", " 57 % ", 57, ".57", "0.9%", 0))
    assert all(harness.fail_under(cells, mark) for mark in (0.571, "57.01%", 1, "100%"))
    for mark in ("-1", "101", "nan", "0,9", ""):
        with pytest.raises(UsageError, match="90%"):
            harness.fail_under(cells, mark)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--csv --latex", "not both"),
        ("--table pair", "Did you mean pairs?"),
        ("--table samples", "--csv or --json"),
        ("--table pairs --by filler", "only the cells"),
        ("--html results", ".html"),
        ("--figure a.svg --figure a.jpg", ".svg or .png or .pdf"),
        ("--html mine.html", "--force"),
        ("--axis tokens", "--figure"),
        ("--figure a.svg --axis variables", "Choose from: updates, tokens. Only a setting that varied"),
        ("--failed", "--table samples"),
    ],
)
def test_a_mistake_in_a_report_writes_nothing(flags, message, capsys):
    plant("a", "soluble", lambda *_: True)
    Path("mine.html").write_text("mine")
    with pytest.raises(UsageError, match=re.escape(message)):
        app(["report", *flags.split()], exit_on_error=False)
    assert not capsys.readouterr().out
    assert sorted(map(str, Path().iterdir())) == ["mine.html", "results"] and Path("mine.html").read_text() == "mine"
