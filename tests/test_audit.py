import json

import pytest

import harness
from harness import Problems

from conftest import FIXTURES, cli


def audit(task, length, mode, samples=200, **options):
    return {
        row.solver: row
        for row in harness.audit(Problems(task, length=length, samples=samples, mode=mode, options=options))
    }


@pytest.mark.parametrize(
    ("task", "length", "mode", "solver", "expected"),
    [
        ("general_finite", 256, "choice", "most typical option", 0.98),
        ("soluble", 256, "choice", "last written equals scratch", 0.79),
        ("soluble", 4096, "generate", "constants and last 8 increments", 0.83),
    ],
)
def test_the_published_protocol_has_shortcuts(task, length, mode, solver, expected):
    row = audit(task, length, mode, protocol="published")[solver]
    assert row.beats_chance and row.accuracy == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("task", ["soluble", "general_finite"])
@pytest.mark.parametrize("mode", ["generate", "choice"])
@pytest.mark.parametrize("length", [256, 4096])
def test_the_strict_protocol_has_none(task, mode, length):
    rows = audit(task, length, mode, samples=1000 if length == 256 else 100).values()
    assert len(rows) >= 9
    assert all(row.low <= row.chance + 0.01 and not row.beats_chance for row in rows)


def test_the_easy_levels_fall_to_the_solvers_that_define_them():
    assert audit("r_trivial", 256, "generate", 20)["initial state"].accuracy == 1
    assert audit("aperiodic", 256, "choice", 20)["last constants"].accuracy == 1


def test_counting_swaps_solves_two_variables():
    assert audit("general_finite", 7, "choice", 50, variables=2)["parity of the swaps"].accuracy == 1


def test_the_command():
    assert "shortcut" in cli("audit --task general_finite --set protocol=published --format cubes --samples 50").stdout
    rows = json.loads(cli("audit --task dataset --json --set", f"source={FIXTURES / 'published-rows.jsonl'}").stdout)
    assert {
        row["accuracy"] for row in rows if row["task"].endswith("r-trivial") and row["solver"] == "initial state"
    } == {1}
