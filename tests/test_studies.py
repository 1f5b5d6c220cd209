"""The studies' presets, and the results that are kept with them."""

import asyncio
import json
from pathlib import Path

import msgspec
import pytest
from quick import few_words, printed  # noqa: F401

import harness
from harness import UsageError
from harness.lab.job import Result, ScoreAt, StudyJob, run_job
from harness.lab.search import at_best_rate
from harness.lab.studies import STUDIES
from harness.lab.studies.design import Study
from harness.lab.studies.own import read_study
from harness.lab.study import settled
from harness.lab.summary import StudySummary, tables_of

from conftest import ROOT

pytestmark = pytest.mark.xdist_group("studies")


@pytest.mark.parametrize("name", STUDIES)
def test_every_preset_is_well_formed(name):
    for preset in STUDIES[name].presets.values():
        jobs = [settled(job) for job in preset()]
        names = {job.name for job in jobs}
        assert len(names) == len(jobs)
        assert all(job.problems[0].tasks and (not job.after or job.after.name in names) for job in jobs)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in ROOT.glob("results/studies/*/summary.json")))
def test_the_kept_results_are_those_of_the_small_preset(name):
    summary = msgspec.json.decode((ROOT / "results/studies" / name / "summary.json").read_bytes(), type=StudySummary)
    rates = {
        result.job.series: result.job.training["learning_rate"] for result in summary.results if not result.job.after
    }
    jobs = [at_best_rate(settled(job), rates) for job in STUDIES[name].presets["small"]()]
    assert [result.job for result in summary.results] == jobs and not summary.failed


def test_the_example_study_is_well_formed():
    assert [job.options["spacing"] for job in read_study(ROOT / "examples/study.toml").presets["file"]()] == [1, 8]


@pytest.fixture
def no_workers(monkeypatch):
    async def in_this_process(folder, device, threads):  # `test_lab.py` has a study with real workers.
        try:
            await asyncio.to_thread(run_job, folder, device)
        except UsageError as error:
            return str(error)
        return ""

    monkeypatch.setattr("harness.lab.workers._run", in_this_process)


OWN = """\ufeffTask = ["R-Trivial", "soluble"]\r
mixed = true
length = 6
score-at = [6, 12, 24]
samples = 3
seeds = [5]
steps = 32
batch_tokens = 64
width = 8
learning_rate = [0.001, 0.01, 1e11]

[set]
variables = 2
values = [4, 5]

[[models]]
name = "Mine"
arch = "harness.models.rnn:GRU"
"""


def test_a_study_from_a_file_searches_the_rates_and_scores_each_part(no_workers):
    Path("own.toml").write_text(OWN)
    text = printed("study own.toml --workers 1 --only soluble")
    summary = json.loads(Path("results/studies/own/summary.json").read_text())
    (result,), search = summary["results"], summary["tables"]["Short trials of learning rates"]
    assert {(trial["job"]["seed"], trial["job"]["training"]["steps"]) for trial in summary["trials"]} == {(0, 4)}
    assert search[0][1:3] == ["0.001", "0.01"] and float(search[1][-1]) == result["job"]["training"]["learning_rate"]
    assert [(point["panel"], point["length"]) for point in result["points"]][:2] == [
        (f"soluble, variables=2, values={values}", 6) for values in (4, 5)
    ]
    assert {trial["job"]["task"] for trial in summary["trials"]} == {"r_trivial,soluble"}
    assert "Mine (5)" in text and "did not train" in text and "a label for every statement" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stepz", "Did you mean steps"),
        ("steps = 32", 'steps = "many"', "steps cannot be 'many'"),
        ("seeds = [5]", "seeds = []", "seeds"),
        ("values = [4, 5]", "values = [4, 3]", "values cannot be 3"),
        ("[[models]]", "[[modls]]", "models"),
        ("rnn:GRU", "rnn:Gru", "Cannot load the architecture"),
        ('"soluble"]\r\nmixed = true\nlength = 6', '"group_word"]\nmixed = true', "different lengths"),
        ('name = "Mine"', 'arch = "gru"\n[[models]]\narch = "GRU"\n[[models]]', "two models called gru"),
    ],
)
def test_a_mistake_in_a_study_s_file_is_named_before_anything_runs(old, new, message):
    Path("own.toml").write_text(OWN.replace(old, new))
    with pytest.raises(UsageError, match=message):
        harness.study("own.toml")
    assert not Path("results").exists()


def test_an_edited_template_makes_other_jobs():
    job = StudyJob("", "", "soluble", {}, 1, {}, {}, template=str(Path("own.jinja").resolve()))
    names = {job.name for text in "aba" if Path("own.jinja").write_text(text)}
    assert len(names) == 2


def result(series, panel, *accuracies, seed=1, rate=0.01):
    job = StudyJob(panel, series, "aperiodic", {}, seed, {"supervision": "steps", "learning_rate": rate}, {})
    points = [ScoreAt(panel, n, 1, 1, *[share] * 4, 0) for n, share in zip((8, 64, 256), accuracies, strict=False)]
    return Result(job, 0, 64, 0, 0, points)


def test_a_failure_is_a_finding_only_beside_an_easier_level_that_the_same_seed_passed():
    results = [result("a", "easy", 1, 0.8, 0.79), result("a", "easy", 1, 0.5, 0.9, seed=2), result("b", "easy", 1, 0)]
    results += [result("a", "hard", 1, 0), result("a", "hard", 0, 0, seed=2), result("b", "hard", 1, 1, 1)]
    results += [result("c", "easy", 1, 1)]
    *_, by_length, verdicts = tables_of(Study({}), results, []).values()
    assert verdicts == [
        ["model", "easy", "hard"],
        ["a", "64 / did not train", "fails / did not train"],
        ["b", "did not train", "256+"],
        ["c", "64+", "not run"],
    ]
    assert by_length[1] == ["a (1)", "1.00", "0.00", "not scored"]


@pytest.mark.parametrize(("scores", "chosen"), [((0.1, 0.2, 0.3), "3"), ((1, 1, 1), "2"), ((0.9, 0.2, 0.3), "1")])
def test_the_best_rate_is_chosen_and_of_equals_the_middle_one(scores, chosen):
    trials = [result("a", "easy", score, score, rate=rate) for rate, score in enumerate(scores, 1)]
    assert tables_of(Study({}), [], trials)["Short trials of learning rates"][1][-1] == chosen


def test_an_added_architecture_starts_each_look_ahead_from_its_one_step_model(tmp_path, no_workers):
    sizes = {"steps": 2, "batch_tokens": 64, "samples": 5, "workers": 1}
    summary = harness.study("cellular", arch=["GRU"], only=["gru"], out="out", **sizes)
    assert [(run.job.series, run.points[0].length, run.points[0].n) for run in summary.results] == [
        ("gru", k, 5) for k in (1, 2)
    ]
    starts = [json.loads(path.read_text())["recipe"].get("start") for path in tmp_path.glob("out/jobs/*/*/config.json")]
    assert starts.count(None) == 1 + len(summary.trials) and len(set(starts)) == 2
    rows = {row[0]: row[1:] for row in summary.tables["Exact match, as the mean of the seeds"]}
    options = summary.results[0].job.options
    asked = harness.Problems("cellular", length=[1, 2], samples=5, mode="generate", options=options)
    repeated = [row.accuracy for row in harness.audit(asked) if row.solver == "repeat the last row"]
    assert rows["repeat the last row"][:3] == [*(f"{figure:.2f}" for figure in repeated), "not run"]
    assert rows["gru"][-1] == "did not train"
