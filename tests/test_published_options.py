"""Our `published` options, and the rows in the authors' schema, are held to the same rules."""

import json
import re
from itertools import permutations
from statistics import fmean

import pytest

import harness
from harness import Problems

import oracle
from conftest import FIXTURES

ROWS = [json.loads(line) for line in (FIXTURES / "published-rows.jsonl").read_text().splitlines()]
LEVELS = {"periodic": "general_finite", "solvable": "soluble"}


def published(task, length, samples, **options):
    return Problems(task, length=length, samples=samples, mode="choice", options={"protocol": "published", **options})


def state(choice):
    return {name: int(value) for name, value in re.findall(r"(\w+) \?= (\d+)", choice)}


def moved(option, answer):
    return [name for name in answer if option[name] != answer[name]]


def check(level, program, choices, gold, values=100):
    statements, answer = oracle.statements(program), state(choices[gold])
    wrong = [state(choice) for choice in choices if choice != choices[gold]]
    assert len(set(choices)) == len(choices) == 5 and all(option["TMP"] == answer["TMP"] for option in wrong)
    rearranged = [option for option in wrong if sorted(option.values()) == sorted(answer.values())]
    assert len(rearranged) == (4 if len(answer) > 3 else 1)

    constants = {int(s["value"]) for s in statements if "value" in s}
    amounts = {sign * int(s["amount"]) % values for s in statements if "amount" in s for sign in (1, -1)}
    for option in (option for option in wrong if option not in rearranged):
        if len(amounts - {0}) > 1:
            assert all((option[name] - answer[name]) % values in amounts for name in moved(option, answer))
        elif len(constants) > 2 and not amounts:
            assert set(option.values()) <= constants

    if level == "general_finite" and 3 < len(answer) < 10:
        first = {s["to"]: int(s["value"]) for s in reversed(statements) if "value" in s}
        one_copy = first | {s["to"]: first[s["source"]] for s in statements if "source" in s}
        names = list(answer)[:-1]
        cycles = [*permutations(names, 2), *permutations(names, 3)]
        near = [answer | {name: answer[cycle[at - 1]] for at, name in enumerate(cycle)} for cycle in cycles]
        alike = {
            tuple(option.values())
            for option in near
            if all(len(moved(option, seen)) == len(moved(answer, seen)) for seen in (first, one_copy))
        }
        assert sum(tuple(option.values()) in alike for option in wrong) == min(4, len(alike))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['complexity']}-{row['num_variables']}")
def test_the_rows_keep_the_rules(row):
    check(LEVELS.get(row["complexity"]), row["prefix"], row["choices"], row["correct_choice_index"])


@pytest.mark.parametrize(("variables", "values"), [(2, 4), (2, 100), (3, 5), (4, 100), (8, 100), (256, 1000)])
def test_our_options_keep_the_rules(variables, values):
    for row in harness.sample(published("statebench", [1, 8, 100], 15, variables=variables, values=values)):
        check(row["task"], row["program"], row["choices"], row["gold"], values)


def test_wrong_options_favour_the_values_that_were_copied_most():
    shallow, deep = [], []
    for row in harness.sample(published("general_finite", 128, 200, variables=16)):
        hops, answer = {}, state(row["choices"][row["gold"]])
        for s in oracle.statements(row["program"]):
            hops[s["to"]] = hops[s["source"]] + 1 if "source" in s else 0
        for option in map(state, row["choices"]):
            for name in list(answer)[:-1]:
                (shallow if hops[name] <= 2 else deep).append(option[name] != answer[name])
    assert fmean(shallow) < 0.75 * fmean(deep)


@pytest.mark.parametrize(("variables", "expected"), [(2, 0.40), (4, 0.52), (8, 0.98), (16, 1.00)])
def test_the_most_typical_option_is_right_as_often_as_among_the_authors_options(variables, expected):
    rows = harness.audit(published("general_finite", 256, 300, variables=variables))
    (typical,) = [row for row in rows if row.solver == "most typical option"]
    assert typical.accuracy == pytest.approx(expected, abs=0.08)
