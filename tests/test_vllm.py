"""vLLM's protocol and its launcher. A loopback server stands in for vLLM itself."""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

import harness
from harness import Model, Problems, UsageError
from harness.backends import vllm_prefill

from conftest import ROOT, cli, counts, records, start, until


def run(server, **flags):
    return harness.run(Model("vllm:served", base_url=server.url), Problems("statebench", samples=2, **flags)).rows


def test_a_base_model_is_scored_by_log_likelihood(server):
    server.has_chat_template, server.window = False, 500
    cells = run(server, length=[8, 512])
    assert {cell.mode for cell in cells} == {"loglik"}
    assert [cell.accuracy for cell in cells] == [1, None] * 4
    assert {(body["echo"], body["logprobs"], body["max_tokens"]) for body in server.bodies} == {(True, 1, 0)}


def ratings(server, out, **flags):
    server.has_chat_template, server.prefilled = False, 0
    problems = Problems("r_trivial,general_finite", **{"length": [9, 10, 11], "samples": 3} | flags)
    assert harness.run(Model("vllm:served", base_url=server.url), problems, out=out).complete
    return {record["id"]: record["reply"] for record in records(out)}


@pytest.mark.parametrize("block", [1, 3, 16])
@pytest.mark.parametrize("cached_positions", ["stale", "short", "uncounted", "masked"])
def test_no_cached_position_is_scored(server, cached_positions, block):
    plain = ratings(server, "plain")
    server.scale_out, server.block = cached_positions, block
    assert ratings(server, "shared") == plain == ratings(server, "again")


def test_options_share_one_prefill_at_each_attempt(server):
    ratings(server, "plain", length=400)
    separately, server.scale_out, server.block = server.prefilled, "stale", 64
    for out in ("first", "again"):
        ratings(server, out, length=400)
        assert server.prefilled < separately / 3.5


def test_options_that_part_at_a_block_s_end_need_no_second_prefill(server):
    plain = ratings(server, "plain")
    server.scale_out, server.block, server.bodies = "stale", 2, []
    assert ratings(server, "shared") == plain and not server.bodies


def test_a_request_that_stale_memory_fails_is_sent_once_more(server):
    plain, seen = ratings(server, "plain"), set()
    server.scale_out, server.block, server.bodies = "stale", 10_000, []
    server.fault = lambda text, _: None if text in seen else seen.add(text) or "server error"
    assert ratings(server, "shared") == plain and not server.bodies


def test_a_cache_that_changes_figures_is_not_used_wherever_its_blocks_end(server):
    plain = ratings(server, "plain", samples=1)
    for block in (2, 5, 16, 64):
        server.scale_out, server.block = "forgetful", block
        assert ratings(server, f"block-{block}", samples=1) == plain and server.blocks


@pytest.mark.parametrize("error", [0, 4])
def test_shared_figures_are_true_or_missing_for_any_place_of_the_options(error):
    async def figures(length):
        blocks, prompt = set(), [*range(length)]

        async def post(body):
            ids, forced = body["token_ids"], body["sampling_params"].get("allowed_token_ids", [0])
            own = [tuple(ids[:end]) for end in range(16, len(ids) + 1, 16)]
            cached = 16 * sum(block in blocks and len(block) < len(ids) for block in own)
            blocks.update(own)
            given = [-1 - id / 1000 - error * bool(cached) for id in ids + forced]
            entries = [{str(id): {"logprob": given[at] if at > cached else 9}} for at, id in enumerate(ids)]
            choice = {"token_ids": forced, "logprobs": {"content": [{"logprob": given[-1]}]}}
            usage = {"prompt_tokens_details": {"cached_tokens": cached}}
            return {"prompt_logprobs": entries, "usage": usage, "choices": [choice]}

        return await vllm_prefill.options(post, [prompt + ending for ending in endings], length)

    endings = [[101, 102, 103], [201, 202, 203], [201, 202, 303]]
    for length in range(2, 70):
        for ending, found in zip(endings, asyncio.run(figures(length)), strict=True):
            if found is None:
                assert error or length < 18
            else:
                assert sorted(found, reverse=True) == [-1 - id / 1000 for id in ending]


def test_an_option_whose_request_fails_is_asked_the_plain_way(server):
    plain, server.scale_out = ratings(server, "plain"), "stale"
    server.fault = lambda text, attempt: "server error" if len(text) % 2 else None
    assert ratings(server, "shared") == plain


def test_a_base_model_generates_from_the_start_of_the_state(server):
    server.has_chat_template, server.window = False, 130
    assert [cell.accuracy for cell in run(server, length=8, mode="generate")] == [1] * 4
    assert {(body["temperature"], *body["stop"]) for body in server.bodies} == {(0, "\n")}


def test_a_base_model_is_scored_on_each_print(server):
    server.has_chat_template = False
    problems = Problems("code_trace", length=40, samples=1, options={"variables": 10})
    (cell,) = harness.run(Model("vllm:served", base_url=server.url), problems).rows
    printed = re.findall(r"^[a-z] (\d)$", next(harness.sample(problems))["program"], re.MULTILINE)
    (record,) = records()
    for shown, forecast in zip(printed, record["reply"]["forecasts"], strict=True):
        odds = dict(zip(record["gold"]["reveals"]["values"], forecast, strict=True))
        assert odds.pop("7") == max(forecast) and len(set(odds.values())) == 1, shown
    assert cell.metrics["reveal_accuracy"] == printed.count("7") / 5


@pytest.mark.parametrize(
    ("template_end", "reasoning", "status"),
    [
        ("<think>Ċ", "", "unparsed"),
        ("[THINK]", "", "unparsed"),
        ("[THINK]", "Easy.[/THINK]", "ok"),
        ("<think>ĊĊ</think>ĊĊ", "", "ok"),
    ],
)
def test_reasoning_that_the_template_opens_holds_no_answer_until_it_closes(server, template_end, reasoning, status):
    server.template_end, solve = template_end, server.answer
    server.answer = lambda prompt: reasoning + solve(prompt)
    assert counts(run(server, length=8)) == {status: 8}
    assert ("skip_special_tokens" in server.bodies[-1]) == ("</" not in template_end)


def test_a_wrong_name(server):
    with pytest.raises(UsageError, match="serves served"):
        harness.run(Model("olmo", base_url=server.url), "soluble")


def install_vllm(monkeypatch, script):
    Path("vllm").write_text(f'#!/bin/sh\necho $$ > pid\necho "$@" > arguments\nenv > environment\n{script}\n')
    Path("vllm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")


def has_ended():
    try:
        return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


SERVE = f'exec {sys.executable} {ROOT}/tests/providers.py "$@"'


def test_the_server_is_started_and_stopped(monkeypatch, server):
    install_vllm(monkeypatch, SERVE)
    command = "run --model vllm:served --task soluble --length 8 --samples 3"
    assert re.search(r"soluble +1.00", cli(command).stdout) and has_ended()
    assert "secret" not in Path("environment").read_text()
    assert "3 reused" in cli(command).stderr
    assert "3 reused" not in cli(command, "--server-args", "--tensor-parallel-size 4 --quantization=fp8").stderr
    flags = "--enable-scale-out --enable-prompt-tokens-details --tensor-parallel-size 4 --quantization=fp8"
    assert Path("arguments").read_text().strip().endswith(flags)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--port 1"], "The harness sets it"),
        (["--api_key=hush-hush"], "Set VLLM_API_KEY"),
        (["--hf-tok hush-hush"], "Set HF_TOKEN"),
        (["--dtype 'half"], "No closing quotation"),
        (["--dtype half", "--base-url", "localhost:1"], "a server that the harness starts"),
    ],
)
def test_server_arguments_that_cannot_work(flags, advice):
    said = cli("run --model olmo --task soluble --server-args", *flags, status=2).stderr
    assert advice in said and "hush" not in said


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_server_does_not_outlive_the_harness(ending, monkeypatch):
    if ending == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("only Linux tells a process that its parent has died")
    install_vllm(monkeypatch, "exec sleep 100")
    with start("run --model olmo --task soluble") as process:
        until(Path("environment").exists)
        process.send_signal(ending)
    until(has_ended)


def test_a_server_that_fails_shows_its_log(monkeypatch):
    install_vllm(monkeypatch, "echo CUDA out of memory; exit 1")
    assert "CUDA out of memory" in cli("run --model olmo --task soluble", status=2).stderr


def test_without_vllm():
    assert (
        "pip install 'statebench-harness[vllm]'"
        in cli("run --model olmo --task soluble", status=2, env={"PATH": ""}).stderr
    )
