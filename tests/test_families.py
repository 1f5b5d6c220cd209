"""Code traces, hidden swaps, automata, Handsup and group words, against oracles that share no code with them."""

import contextlib
import io
import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick import golden, printed

import harness
from harness import Problems, UsageError
from harness.tasks.automaton import Automaton

from conftest import ROOT, cli, counts, records

FAMILIES = "code_trace,hidden_swaps,cellular,handsup,group_word"
SETTINGS = [
    ("code_trace", {}),
    ("code_trace", {"commands": "permutations", "variables": 10, "spacing": 1}),
    ("hidden_swaps", {}),
    ("hidden_swaps", {"schedule": "adversarial", "variables": 3}),
    *(("cellular", {"variant": variant}) for variant in ("O-S", "o-o", "o-rs", "ro-s", "shift")),
    ("cellular", {"width": 3, "radius": 1, "states": 6, "protocol": "published"}),
    ("cellular", {"width": 200, "radius": 3, "states": 20}),
    ("handsup", {}),
    ("handsup", {"difficulty": "hard", "hint": "false"}),
    *(("group_word", {"group": group}) for group in ("Z60", "A4xZ5", "A5", "S3", "S5")),
]


def samples(task, options=None, chat=True, **flags):
    return list(harness.sample(Problems(task, options=options or {}, **flags), chat=chat, steps=True))


def replay(lines, outcomes=()):
    """Python's own reading of a session: its variables, and what it prints."""
    names, printed, coins = {}, io.StringIO(), iter(outcomes)
    with contextlib.redirect_stdout(printed):
        for line in lines:
            if line.startswith(">>> "):
                exec(line[4:].replace("random.random()", "flip()"), {"flip": coins.__next__}, names)
    return {name: str(value) for name, value in names.items() if name != "random"}, printed.getvalue().splitlines()


def outputs(lines):
    return [line for line in lines if not line.startswith(">>> ")]


@pytest.mark.parametrize("commands", ["swaps", "permutations"])
@pytest.mark.parametrize("spacing", [0, 1, 8])
@pytest.mark.parametrize(("protocol", "last_print"), [("strict", 30), ("published", 80)])
def test_python_agrees_with_a_code_trace(commands, spacing, protocol, last_print):
    options = {"commands": commands, "spacing": spacing, "protocol": protocol}
    for row in samples("code_trace", options, length=[1, 7, 90], samples=5):
        lines = row["program"].splitlines()
        assert replay(lines) == (row["state"], outputs(lines))
        assert sum("," in line and "print" not in line for line in lines) == row["length"]
        assert [step["value"] for step in row["steps"]] == [line[-1] for line in outputs(lines)]
        assert row["length"] != 90 or len(outputs(lines)) == (spacing and last_print // spacing)


def test_python_prints_what_a_base_model_is_to_write():
    for row in samples("code_trace", chat=False, mode="generate", samples=2):
        lines = (row["prompt"] + row["answer"]).splitlines()
        assert replay(lines)[1] == outputs(lines)


@pytest.mark.parametrize("mode", ["generate", "choice"])
def test_the_last_prints_do_not_hand_over_the_state(mode):
    problems = Problems("code_trace", length=[32, 33], samples=400, mode=mode, options={"spacing": 1})
    assert not any(row.beats_chance for row in harness.audit(problems))


def brute_force(lines):
    """The odds of what the last line prints, over every outcome that fits the earlier prints."""
    hidden = sum("random.random" in line for line in lines)
    printed = (replay(lines, outcomes)[1] for outcomes in itertools.product([0, 1], repeat=hidden))
    fits = Counter(lasts[-1][-1] for lasts in printed if lasts[:-1] == outputs(lines))
    return {value: Fraction(count, fits.total()) for value, count in fits.items()}


@pytest.mark.parametrize("options", [{"hidden": 0.6, "spacing": 1, "variables": 4}, {"schedule": "adversarial"}])
def test_the_posterior_is_that_of_every_hidden_outcome(options):
    problems = Problems("hidden_swaps", length=6, samples=8, mode="loglik", options=options)
    harness.run("mock", problems)
    golds = {record["id"]: record["gold"] for record in records()}
    for row in harness.sample(problems):
        lines, gold = row["program"].splitlines(), golds[row["id"]]
        odds = brute_force(lines)
        assert {value: p for value, p in gold["odds"].items() if p} == pytest.approx(odds)
        assert odds[next(iter(row["state"].values()))] == max(odds.values()) == pytest.approx(gold["ceiling"])
        prints = [at for at, line in enumerate(lines) if not line.startswith(">>> ")]
        for at, stored in zip(prints, gold["reveals"]["odds"], strict=True):
            expected = brute_force(lines[:at])
            assert stored == pytest.approx([expected.get(value, 0) for value in gold["reveals"]["values"]])


def test_the_odds_are_carried_through_the_visible_swaps():
    for row in samples("hidden_swaps", length=[8, 30], samples=8):
        lines = row["program"].splitlines()
        (best, most), *others = Counter(brute_force(lines)).most_common()
        assert list(row["state"].values()) == [best] and all(odds < most for _, odds in others)
        assert row["length"] == 8 or not any("random" in line or "print" in line for line in lines[-19:-1])


def test_exactly_one_option_is_right_where_values_tie():
    options = {"variables": 4, "hidden": 1, "spacing": 0, "protocol": "published"}
    rows = samples("hidden_swaps", options, length=2, samples=20, mode="choice")
    assert any(len(row["choices"]) < 4 for row in rows)
    for row in rows:
        odds = brute_force(row["program"].splitlines())
        assert [odds.get(choice[-1]) for choice in row["choices"]].count(max(odds.values())) == 1


def test_hidden_swaps_draws_from_as_many_digits_as_asked():
    rows = samples("hidden_swaps", {"variables": 3, "values": 4}, length=8, samples=30)
    assert {value for row in rows for value in re.findall(r" = (\d)", row["program"])} == set("0123")
    with pytest.raises(harness.UsageError, match="values=5 or more"):
        Problems("hidden_swaps", options={"values": 4})


def test_a_run_from_before_an_option_is_compared_with_later_ones():
    problems = Problems("hidden_swaps", length=8, samples=5)
    manifest = harness.run("mock:random", problems).folders[0] / "run.json"
    stored = json.loads(manifest.read_text())
    del stored["run"]["options"]["values"]
    manifest.write_text(json.dumps(stored))
    harness.run("mock", problems)
    assert [pair["n"] for pair in harness.Report().rows("pairs")] == [5, 5]


@pytest.mark.parametrize("task", ["code_trace", "hidden_swaps"])
def test_mocks_and_the_audit_refuse_only_a_wording_that_they_cannot_read(task):
    Path("rules.jinja").write_text("{% macro rules(length, names) %}Follow the session.{% endmacro %}")
    Path("lines.jinja").write_text("{% macro assign(name, value) %}let {{ name }} be {{ value }}{% endmacro %}")
    assert harness.run("mock", Problems(task, length=8, format="rules.jinja")).rows[0].accuracy == 1
    for use in (harness.audit, lambda problems: harness.run("mock:random", problems)):
        with pytest.raises(harness.UsageError, match="cannot read"):
            use(Problems(task, length=8, format="lines.jinja"))


def test_a_step_of_a_one_element_word_lies_in_the_word():
    for row in samples("group_word", {"group": "s3"}, length=1, samples=10, mode="choice"):
        assert row["prompt"][row["steps"][0]["offset"] :].startswith("\n\nOptions:")


def test_the_posterior_outlasts_a_linear_filters_mass():
    problems = Problems("hidden_swaps", length=3000, samples=1, mode="loglik", options={"schedule": "adversarial"})
    (cell,) = harness.run("mock", problems).rows
    assert (cell.accuracy, cell.metrics["ceiling"]) == (1, 1)
    assert {tuple(sorted(odds)) for odds in records()[0]["gold"]["reveals"]["odds"]} == {(0, 0, 0, 0.5, 0.5)}


def test_any_most_probable_value_is_right():
    problems = Problems("hidden_swaps", length=2, samples=40, options={"variables": 4, "hidden": 1, "spacing": 0})
    harness.export(problems, "problems.jsonl")
    rows = [(row, brute_force(row["program"].splitlines())) for row in harness.sample(problems)]
    picks = [(row, max(sorted(odds)[::-1], key=odds.get), odds) for row, odds in rows]
    assert any(value not in row["state"].values() for row, value, _ in picks)
    replies = ({"id": row["id"], "reply": f"ANSWER: {min(row['state'])} = {value}"} for row, value, _ in picks)
    Path("replies.jsonl").write_text("\n".join(map(json.dumps, replies)))
    (cell,) = harness.score("replies.jsonl", "problems.jsonl").rows
    assert cell.accuracy == 1
    best = fmean(odds[value] for _, value, odds in picks)
    assert cell.metrics == pytest.approx({"true_value": best, "ceiling": best})


def windows(row, radius):
    return [int("".join(row[(at + d) % len(row)] for d in range(-radius, radius + 1)), 2) for at in range(len(row))]


def implied(rows, radius, steps):
    """The next rows. A KeyError means that the shown ones leave them open."""
    rule = {
        v: bit for row, after in itertools.pairwise(rows) for v, bit in zip(windows(row, radius), after, strict=True)
    }
    rows = list(rows)
    for _ in range(steps):
        rows.append("".join(rule[v] for v in windows(rows[-1], radius)))
    return rows[-steps:]


def test_the_papers_orbit():
    first, *rest = [
        "10110111001000110100",
        "11101001101111101100",
        "10111011010000111011",
        "11001110111011101100",
        "10111011001100111011",
    ]
    automaton = Automaton(20, 2)
    assert automaton.rows(automaton.table("01011111100100000101111011111100"), first, 4) == rest


@pytest.mark.parametrize(("width", "radius", "states"), [(20, 2, 10), (9, 1, 5), (150, 3, 12)])
def test_the_shown_rows_settle_the_answer(width, radius, states):
    options = {"width": width, "radius": radius, "states": states}
    for variant in ("o-s", "o-o"):
        for row in samples("cellular", {**options, "variant": variant}, length=[1, 4], samples=4):
            shown = row["program"].split()
            future = implied(shown, radius, row["length"])
            assert [len(line) for line in shown] == [width] * states
            assert "".join(row["state"].values()) == "".join(future if variant == "o-o" else future[-1:])
            assert [step["value"] for step in row["steps"]] == future


@pytest.mark.parametrize("chat", [True, False])
def test_an_example_looks_as_far_ahead_as_the_question_says(chat):
    for row in samples("cellular", {"shots": 1}, chat=chat, length=32, samples=3, mode="generate"):
        shown, answer = re.findall(r"^[01]{20}$", row["prompt"], re.M)[:10], re.search(r"row = (\d+)", row["prompt"])[1]
        assert implied(shown, 2, 32)[-1] == answer


def test_the_answer_is_no_shown_row_however_it_is_turned():
    for row in samples("cellular", {"width": 7, "radius": 1, "states": 5}, length=[1, 4, 64], samples=4):
        assert not any(row["state"]["row"] in shown * 2 for shown in row["program"].split())


@pytest.mark.parametrize(("group", "length"), [("s3", 2), ("s3", 4), ("a5", 2)])
def test_no_test_word_is_trained_on_whole_or_as_a_prefix(group, length):
    tests = {row["program"] for row in samples("group_word", {"group": group}, length=length, samples=200)}
    trained = samples("group_word", {"group": group}, length=[length, 12], samples=1500, split="train")
    assert len(tests) >= 6 and tests.isdisjoint(" ".join(row["program"].split()[:length]) for row in trained)


def test_a_given_rule_is_read_as_the_prompt_says():
    for row in samples("cellular", {"variant": "ro-s", "states": 1}, length=1):
        _, rule, shown = row["program"].split()
        assert row["state"] == {"row": "".join(rule[v] for v in windows(shown, 2))}


def test_training_and_test_rules_are_disjoint():
    options = {"variant": "o-rs", "width": 8, "radius": 1, "protocol": "published"}
    test, train = (
        {row["state"]["rule"] for row in samples("cellular", options, length=1, samples=2500, split=split)}
        for split in ("test", "train")
    )
    assert len(test) + len(train) == len(test | train) == 256 and 40 < len(test) < 90


def test_the_published_ceilings_and_baselines():
    n, problems = 1200, Problems("cellular", samples=1200, mode="generate", options={"protocol": "published"})
    cells = harness.run("mock", problems).rows
    repeats = [row.accuracy for row in harness.audit(problems) if row.solver == "repeat the last row"]
    stored = records()
    determined = [fmean(r["tags"]["determined"] for r in stored if r["length"] == k) for k in (1, 2, 3, 4)]
    for ours, published in [
        ([cell.metrics["ceiling"] for cell in cells], [0.95, 0.93, 0.91, 0.90]),
        ([cell.accuracy for cell in cells], [0.95, 0.93, 0.91, 0.90]),
        (determined, [0.92, 0.87, 0.84, 0.82]),
        (repeats, [0.05, 0.07, 0.05, 0.08]),
    ]:
        for figure, p in zip(ours, published, strict=True):
            assert figure == pytest.approx(p, abs=0.005 + 3 * math.sqrt(p * (1 - p) * (1 / n + 1 / 5000)))
    assert cells[0].overall == {"depth_score": pytest.approx(1 + sum(cell.accuracy for cell in cells[1:]))}


def test_a_ceiling_is_that_of_every_rule_that_fits():
    options = {"width": 5, "radius": 1, "states": 2, "protocol": "published"}
    problems = Problems("cellular", length=3, samples=15, options=options)
    harness.run("mock", problems)
    golds = {record["id"]: record["gold"] for record in records()}
    for row in harness.sample(problems):
        first, second = row["program"].split()
        ends = Counter()
        for rule in itertools.product("01", repeat=8):
            orbit = [first]
            for _ in range(4):
                orbit.append("".join(rule[v] for v in windows(orbit[-1], 1)))
            ends[orbit[-1]] += orbit[1] == second
        assert golds[row["id"]]["ceiling"] == max(ends.values()) / ends.total()


@pytest.mark.parametrize(("difficulty", "size"), [("easy", (7, 1, 5)), ("hard", (20, 2, 10))])
def test_handsup_is_an_automaton(difficulty, size):
    for row in samples("handsup", {"difficulty": difficulty}, samples=6):
        seating, *rounds = row["program"].splitlines()
        friends = re.split(", | and ", seating.partition(" sit ")[0])
        shown = ["".join("01"[friend in line] for friend in friends) for line in rounds]
        assert (len(friends), len(shown)) == size[::2] and "1" in shown[0]
        last = implied(shown, size[1], row["length"])[-1]
        assert row["state"] == {name: ["lowered", "raised"][int(bit)] for name, bit in zip(friends, last, strict=True)}
        assert f"In round {size[2] + row['length']}," in row["prompt"]


def test_the_hint_changes_the_words_alone():
    (told,), (untold,) = (samples("handsup", {"hint": hint}, length=2, samples=1) for hint in (True, False))
    assert told["program"] == untold["program"]
    assert "secret rule" in told["prompt"] and "rule" not in untold["prompt"]


@pytest.mark.parametrize(
    ("group", "order", "abelian", "soluble"),
    [("z60", 60, 1, 1), ("a4xz5", 60, 0, 1), ("a5", 60, 0, 0), ("s3", 6, 0, 1), ("s5", 120, 0, 0)],
)
def test_sympy_agrees_with_every_prefix(group, order, abelian, soluble):
    from sympy.combinatorics import Permutation, PermutationGroup

    def element(name):
        letters, digits = re.fullmatch(r"([a-e]*)(\d*)", name).groups()
        cycle = {"z60": 60, "a4xz5": 5}.get(group, 0)
        turned = [len(letters) + (at + int(digits)) % cycle for at in range(cycle)]
        return Permutation([ord(letter) - ord("a") for letter in letters] + turned)

    (row,) = samples("group_word", {"group": group}, length=1200, samples=1)
    word = row["program"].split()
    assert [element(step["value"]) for step in row["steps"]] == list(
        itertools.accumulate(map(element, word), Permutation.__mul__)
    )
    assert all(row["prompt"][: step["offset"]].endswith(name) for step, name in zip(row["steps"], word, strict=True))
    assert row["state"] == {"product": row["steps"][-1]["value"]}
    whole = PermutationGroup(*map(element, set(word)))
    assert (len(set(word)), whole.order(), whole.is_abelian, whole.is_solvable) == (order, order, abelian, soluble)


@pytest.mark.parametrize(("task", "options"), SETTINGS)
def test_every_mode_is_solved_from_its_text_and_its_answer_is_right(task, options):
    for mode, shots in itertools.product(["generate", "choice", "loglik"], [0, 2]):
        problems = Problems(task, length=[1, 6], samples=2, mode=mode, options={**options, "shots": shots})
        assert [cell.accuracy for cell in harness.run("mock", problems).rows] == [1, 1]
        for chat in (True, False) if mode != "loglik" and not shots else ():
            harness.export(problems, "problems.jsonl", chat=chat, overwrite=True)
            replies = ({"id": row["id"], "reply": row["answer"]} for row in harness.sample(problems, chat=chat))
            Path("replies.jsonl").write_text("\n".join(map(json.dumps, replies)))
            assert [cell.accuracy for cell in harness.score("replies.jsonl", "problems.jsonl").rows] == [1, 1]


@pytest.mark.parametrize("mode", ["generate", "choice", "loglik"])
def test_the_random_mock_scores_chance(mode):
    problems = Problems(f"{FAMILIES},soluble", length=16, samples=250, mode=mode, split="train")
    cells = harness.run("mock:random", problems).rows
    assert counts(cells) == {"ok": 1500}
    for cell in cells:
        guess = 0.2 if cell.task == "hidden_swaps" else cell.chance  # In training, its floor is above a guess.
        assert cell.accuracy == pytest.approx(guess, abs=4 * math.sqrt(guess / 250))
    if mode == "loglik":
        assert cells[0].metrics["reveal_accuracy"] == pytest.approx(0.2, abs=0.1)
        assert cells[0].metrics["reveal_distance"] == pytest.approx(1 - cells[0].metrics["reveal_accuracy"])
    elif mode == "generate":
        assert cells[2].metrics["bit_accuracy"] == pytest.approx(0.5, abs=0.03)


def test_a_horizon_for_each_family():
    rows = json.loads(printed(f"horizon --model mock:noisy:0.05 --task {FAMILIES} --samples 120 --json"))
    assert len(rows) == 5 and all(row["low"] for row in rows)
    assert 7 < rows[-1]["horizon"] < 28  # where 0.95 to the power of the length is a half


@pytest.mark.parametrize(
    ("reply", "row"),
    [
        ("ANSWER: row = 00101", "00101"),
        ("The rule has 111 → 0.\n\n**ANSWER:** row = `0 0 1 0 1`", "00101"),
        ("ANSWER: row = [0, 0, 1, 0, 1]", "00101"),
        ("ANSWER: 00101", "00101"),
        ("Row 10: 11100\n\nChecked against earlier rows, row 11 is 00101.", "00101"),
        ("Answer: row = 001 01.", "00101"),
        (r"So the final answer is $\boxed{\text{row} = 00101}$", "00101"),
        ("ANSWER: row = 11111\nWait, I made a mistake.\nANSWER: row = 00101", "00101"),
        ("ANSWER: row = 00101 or 00111", None),
        ("ANSWER: row = 00101, 00111", None),
        ("ANSWER: row = <bits>", None),
        ("ANSWER: row = 00?01", None),
        ("ANSWER: row = 00121", None),
        ("<think>row = 00101</think>I cannot tell.", None),
    ],
)
def test_reading_a_row(reply, row):
    assert harness.read_answer(reply, ["row"], bits=True).get("row") == row


@given(st.lists(st.text("01", min_size=3, max_size=80), min_size=2, max_size=2), st.sampled_from(["", " ", ", "]))
def test_rows_are_read_however_they_are_spaced(rows, gap):
    reply = "ANSWER:\n" + "\n".join(f"Step {at} = {gap.join(row)}" for at, row in enumerate(rows, 1))
    assert list(harness.read_answer(reply, ["step1", "step2"], bits=True).values()) == rows


def test_the_rule_is_scored_by_bit_and_apart_from_the_row():
    problems = Problems("cellular", length=2, samples=2, options={"variant": "o-rs"})
    harness.export(problems, "problems.jsonl")
    first, second = harness.sample(problems)

    def reply(row, wrong_in_rule, wrong_in_row):
        rule, bits = (
            value[:wrong].translate({48: 49, 49: 48}) + value[wrong:]
            for value, wrong in zip(row["state"].values(), (wrong_in_rule, wrong_in_row), strict=True)
        )
        return json.dumps({"id": row["id"], "reply": f"ANSWER: rule = {rule}; row = {bits}"})

    Path("replies.jsonl").write_text(f"{reply(first, 8, 0)}\n{reply(second, 0, 4)}")
    (cell,) = harness.score("replies.jsonl", "problems.jsonl").rows
    assert (cell.accuracy, cell.variable_accuracy) == (0.5, pytest.approx(0.9))
    assert cell.metrics == pytest.approx({"bit_accuracy": 0.9, "rule_accuracy": 0.875})
    assert "rule accuracy" in printed("report --html page.html --markdown")
    assert "0.875" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("cellular", {"options": {"radius": 4}}, "seldom show enough"),
        ("cellular", {"options": {"width": 4}}, "width=5 or more"),
        ("cellular", {"options": {"variant": "o-o"}, "length": 17}, "16 or less"),
        ("cellular", {"options": {"width": 4096}, "length": 100_000}, "too many cells"),
        ("hidden_swaps", {"options": {"variables": 8}}, "3 to 7"),
        ("hidden_swaps", {"options": {"schedule": "adversarial", "spacing": 2}}, "Leave out"),
        ("group_word", {"options": {"group": "s4"}}, "z60, a4xz5"),
        ("handsup", {"format": "code"}, "prose"),
    ],
)
def test_mistakes(task, flags, message):
    with pytest.raises(UsageError, match=message):
        Problems(task, **flags)


def test_a_template_of_ones_own_rewords_a_family():
    Path("mine.jinja").write_text("{% macro question(length, names) %}Multiply all {{ length }}.{% endmacro %}")
    (row,) = samples("group_word", format="mine.jinja", length=3, samples=1)
    assert "Multiply all 3. End" in row["prompt"] and "group A5" in row["prompt"]


GOLDEN = {
    "": "2e3a553ff45fa5e5",
    "--mode choice --set shots=1": "69a1c94683f263cc",
    "--mode generate --completion --seed 3": "0b1485fc510dd393",
}


@pytest.mark.parametrize("flags", GOLDEN)
def test_golden_samples(flags):
    found = golden(f"sample --task {FAMILIES} --length 2,40 --samples 3 --json {flags}")
    assert found == GOLDEN[flags]


def test_the_docs_example_installs_and_runs_as_a_task():
    page = (ROOT / "docs/new-task.md").read_text()
    shutil.copytree(ROOT / "examples/lamp", "lamp", ignore=shutil.ignore_patterns("__pycache__"))
    assert all(path.read_text() in page for path in Path("lamp/lamp_task").iterdir())
    install = "pip install --quiet --no-index --no-build-isolation --target site ./lamp"
    subprocess.run([sys.executable, "-m", *install.split()], check=True, capture_output=True)
    environment = {**os.environ, "PYTHONPATH": "site"}
    for mode in ("generate", "loglik"):
        done = cli(f"run --model mock --task lamp --mode {mode} --set settings=9 --json", env=environment)
        assert [cell["accuracy"] for cell in json.loads(done.stdout)] == [1, 1, 1]
    assert "random" in cli("audit --task lamp", env=environment).stdout
