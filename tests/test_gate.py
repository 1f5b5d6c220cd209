"""`--fail-under` passes only on whole results that were delivered."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from harness import Model, Problems
from harness.core import Reply

from conftest import FIXTURES, HARNESS, cli, records, start, until
from planted import plant


def passes(*folders):
    return not harness.fail_under(harness.read_report(*folders), 0)


def test_the_gate_has_its_own_exit_status():
    plant("a", Problems("soluble", length=[8, 16], samples=10), lambda sample, number: number > 0 or sample.length == 8)
    cli("report --fail-under 90%")
    failed = cli("report --json --fail-under 0.91", status=4)
    assert "a, soluble, length 16: 9 of 10 right" in failed.stderr and len(json.loads(failed.stdout)) == 2
    overflowing = cli("run --model mock --window 9 --task soluble --length 8 --fail-under 0", status=4)
    assert "nothing scored" in overflowing.stderr
    assert "0.9 or 90%" in cli("run --model mock --task soluble --fail-under high --out no", status=2).stderr
    assert "dry run" in cli("run --model mock --task soluble --fail-under 0 --dry-run --out no", status=2).stderr
    assert not Path("no").exists()


@pytest.mark.parametrize(
    ("kind", "status", "advice"), [("overflow", 4, "shorter --length"), ("rejected", 4, "why"), ("error", 3, "Repeat")]
)
def test_one_unscored_sample_fails_its_cell(kind, status, advice):
    problems = Problems("soluble", length=[8, 16], samples=10)
    plant("a", problems, lambda sample, number: number > 0 or sample.length == 8 or Reply(kind))
    messages = cli("report --fail-under 50", status=status).stderr
    assert f"length 16: 9 of 9 right, 1 {kind}" in messages and advice in messages
    assert [cell.length for cell in harness.fail_under(harness.read_report(), 0.5)] == [16]


def test_a_run_stopped_by_its_budget_fails_until_all_that_was_asked_is_stored(server):
    server.output_tokens = 30_000
    problems = Problems("aperiodic", length=[8, 16], samples=5)
    stopped = harness.run("gpt", problems, budget=1)
    assert 0 < stopped.received < 10 and harness.fail_under(stopped.rows, 0) == stopped.rows
    assert f"lacks {10 - stopped.received} of the 10" in cli("report --fail-under 0", status=3).stderr
    cli("run --model gpt --task aperiodic --length 8 --samples 1 --fail-under 1")
    cli("run --model gpt --task aperiodic --length 32 --samples 10 --fail-under 1")
    assert not passes()
    assert not harness.fail_under(harness.run("gpt", problems).rows, 1)
    cli("report --fail-under 1")
    harness.dry_run("gpt", Problems("aperiodic", samples=50))
    assert passes()


def test_a_task_that_got_no_reply_fails_the_rest(server):
    server.output_tokens = 30_000
    problems = Problems("aperiodic,soluble", length=8, samples=1)
    stopped = harness.run("gpt", problems, budget=0.4)
    assert [cell.accuracy for cell in harness.fail_under(stopped.rows, 0)] == [1]
    assert "--soluble--" in cli("report --fail-under 0", status=3).stderr
    cli("report --html report.html --table summary")
    harness.run("gpt", problems)
    assert passes()


@pytest.mark.parametrize("command", ["run --length 8,16 --samples 5", "horizon --length 8..64"])
def test_a_killed_command_fails_until_it_is_repeated(command, server):
    command += " --model gpt --task aperiodic --concurrency 1"
    server.fault = lambda prompt, attempt: "silence" if len(server.bodies) == 3 else None
    with start(command) as process:
        until(lambda: len(server.bodies) == 3 and len(records()) == 2)
        process.kill()
    assert "Repeat" in cli("report --fail-under 0", status=3).stderr
    cli(command)
    cli("report --fail-under 1")


def test_a_lost_line_fails_a_run_and_imported_replies():
    problems = Problems("soluble,aperiodic", length=8, samples=3)
    harness.export(problems, "problems.jsonl")
    rows = [json.dumps({"id": row["id"], "reply": row["answer"]}) for row in harness.sample(problems)]
    Path("replies.jsonl").write_text("\n".join(rows))
    for folder in harness.score("replies.jsonl", "problems.jsonl").folders + harness.run("mock", problems).folders:
        assert passes(folder)
        (path := folder / "records.jsonl").write_bytes(path.read_bytes().partition(b"\n")[2])
        assert not passes(folder)
    Path("replies.jsonl").write_text("\n".join(rows[1:]))
    assert len(harness.fail_under(harness.score("replies.jsonl", "problems.jsonl").rows, 0)) == 2


def test_a_run_that_did_not_note_what_was_asked_passes_once_it_is_repeated():
    shutil.copytree(FIXTURES / "format-1/results", "old")
    assert "earlier release" in cli("report old --fail-under 0", status=3).stderr
    problems = Problems("soluble", length=8, samples=3)
    path = harness.run(Model("mock"), problems).folders[0] / "run.json"
    manifest = json.loads(path.read_text())
    del manifest["provenance"]["asked"], manifest["provenance"]["unfinished_searches"]
    path.write_text(json.dumps(manifest))
    assert not passes()
    assert harness.run("mock", problems).reused == 3 and passes()


def status_with_no_reader(command, streams=("stdout",)):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([HARNESS, *command.split()], **dict.fromkeys(streams, pipe)).returncode


@pytest.mark.parametrize("streams", [("stdout",), ("stdout", "stderr")])
def test_a_closed_pipe_never_passes_the_gate_or_hides_a_status(streams):
    plant("a", Problems("soluble", length=8, samples=200), lambda _, number: number < 100)
    for command, status in {
        "report --table samples --csv": 0,
        "report --table samples --csv --fail-under 90": 4,
        "report --fail-under 50": 3,
        "run --model mock:random --task soluble --length 64 --fail-under 90": 4,
        "run --model mock --task nothing": 2,
    }.items():
        assert status_with_no_reader(command, streams) == status, command


def test_a_closed_pipe_loses_no_replies():
    Path("talker.py").write_text("def answer(prompt):\n    print(prompt)\n    return 'ANSWER: a = 1'\n")
    command = "run --model python:talker:answer --task soluble --length 8 --samples 30"
    assert status_with_no_reader(command, ("stdout", "stderr")) == 0
    assert [record["reply"]["status"] for record in records()] == ["ok"] * 30
