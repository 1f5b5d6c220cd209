import json
import random

import pytest

import harness
from harness import Model, Problems, UsageError

from conftest import cli


def plant(server, accuracy):
    answer = server.answer

    def planted(prompt):
        right = random.Random(prompt).random() < accuracy(prompt.count("<-") - 9)
        return answer(prompt) if right else random.Random(prompt + ".").choice(["ANSWER: A; a = 0", "ANSWER: B; a = 0"])

    server.answer = planted


def search(server, length="8..4096", **flags):
    model = Model("compatible:served", base_url=server.url)
    (row,) = harness.find_horizon(model, Problems("general_finite", length=length), **flags).rows
    return row


@pytest.mark.parametrize(
    "curve",
    [lambda n: 1 / (1 + (n / 200) ** 2), lambda n: 0.8 * (0.5 / 0.8) ** ((n / 200) ** 2), lambda n: n < 200],
    ids=["logistic", "ceiling of 0.8", "cliff"],
)
def test_a_planted_horizon_is_found(curve, server):
    plant(server, curve)
    row = search(server)
    assert row.verdict == "found" and row.low <= row.horizon <= row.high <= 2.05 * row.low
    assert 200 / 1.5 < row.horizon < 200 * 1.5
    assert row.input_tokens == sum(len(prompt) // 3 for prompt in server.attempts)
    sent = len(server.bodies)
    assert search(server) == row and len(server.bodies) == sent


def test_a_model_that_never_falls_and_one_that_never_succeeds():
    (perfect,) = json.loads(cli("horizon --model mock --task general_finite --json").stdout)
    assert (perfect["verdict"], perfect["horizon"], perfect["low"], perfect["high"]) == (
        "never falls",
        None,
        64000,
        None,
    )
    assert "below 50% even at length 8" in cli("horizon --model mock:random --task soluble --mode choice").stdout


def test_the_window_bounds_the_search(server):
    server.window = 2000
    row = search(server, length=None)
    assert row.verdict == "never falls" and 400 < row.low < 600 and "window" in row.note


def test_truncation_is_named_as_the_cause(server):
    server.fault = lambda prompt, attempt: "limit" if prompt.count("<-") > 100 else None
    row = search(server)
    assert row.low <= 91 <= row.high and row.truncated_share == 1 and "--max-output-tokens" in row.note


def test_the_search_keeps_to_the_budget_and_resumes(server):
    plant(server, lambda n: n < 100)
    server.output_tokens = 30_000
    command = "horizon --model gpt --task general_finite --json --budget"
    (stopped,) = json.loads(cli(command, 1, status=3).stdout)
    assert stopped["verdict"] == "undecided" and 0 < stopped["cost_usd"] <= 1
    (done,) = json.loads(cli(command, 100).stdout)
    assert done["verdict"] == "found" and done["samples"] == len(server.bodies)


def test_chance_of_a_half_is_refused():
    with pytest.raises(UsageError, match="more variables"):
        harness.find_horizon("mock", Problems("soluble", options={"variables": 2}))


def test_rejected_prompts_bound_the_search_and_are_named(server):
    server.fault = lambda prompt, attempt: "turned down" if len(prompt) > 3000 else None
    row = search(server)
    assert (row.verdict, row.horizon) == ("never falls", None) and row.low < 300 and "rejected" in row.note
