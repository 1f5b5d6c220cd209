"""`--temperature`, `--top-p`, `--system` and `--param`."""

import json
import shlex
import tempfile
from pathlib import Path

import pytest

import harness
from harness import Model, Problems, UsageError
from harness.report.recipe import commands
from harness.store import find_runs

from conftest import cli, records

ONE = Problems("soluble", length=8, samples=1)
ALL = {"temperature": 0.6, "top_p": 0.9, "system": "Be brief.", "param": ["extra.depth=3", "extra.name=x y"]}
SAMPLING, EXTRA = {"temperature": 0.6, "top_p": 0.9}, {"extra": {"depth": 3, "name": "x y"}}


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        *((name, False) for name in ("gpt", "claude", "gemini", "compatible:served", "vllm:served")),
        ("gpt", True),
        ("claude", True),
    ],
)
def test_they_reach_the_server(name, batch, server):
    url = server.url if ":" in name else None
    assert harness.run(Model(name, base_url=url, **ALL), ONE, batch=batch).rows[0].accuracy == 1
    (body,) = server.bodies
    if name == "gemini":
        assert body["generationConfig"] == {"temperature": 0.6, "topP": 0.9, "maxOutputTokens": 32768}
        assert (body["systemInstruction"]["parts"], body["extra"]) == ([{"text": "Be brief."}], EXTRA["extra"])
    else:
        assert body.items() >= (SAMPLING | EXTRA).items()
        system = body["messages"][0]["content"] if url else body["instructions" if name == "gpt" else "system"]
        assert system == "Be brief."


@pytest.mark.parametrize("name", ["compatible:served", "vllm:served"])
def test_a_chat_server_samples_as_its_model_does(name, server):
    harness.run(Model(name, base_url=server.url), ONE)
    assert server.bodies[0].keys().isdisjoint({"temperature", "top_p", "repetition_penalty"})


def test_each_makes_another_run_that_reports_name_and_that_the_printed_command_resumes(server):
    changes = [{}, {"temperature": 0}, *({name: value} for name, value in ALL.items())]
    for change in changes:
        assert harness.run(Model("compatible:served", base_url=server.url, **change), ONE).reused == 0
    for table in (" ".join(harness.Report().text().split()), harness.Report().text("summary", "markdown")):
        for shown in ("temperature=0.6", "top_p=0.9", 'system="Be brief."', "extra.depth=3"):
            assert shown in table.replace("\\", "")
    assert "temperature=0," in harness.Report().text()
    model = Model("compatible:served", base_url=server.url, **ALL | {"system": "- One\r\n- Two ", "temperature": 1})
    harness.run(model, ONE, out="all")
    (command,) = commands(find_runs([Path("all")])[0].load())
    assert "1 reused" in cli("", *shlex.split(command.replace(" --fresh", ""))[1:]).stderr


def test_values_as_people_type_them(server):
    words = ["a=False", "b= 1.5", 'c={"d": [1]}', "c.e=null", "f=none", 'g="7"', "h=x=y", "api_key=hunter22"]
    cli(
        f"run --model compatible:served --base-url {server.url} --task soluble --length 8 --samples 1",
        *(f"--param={word}" for word in words),
    )
    expected = {"a": False, "b": 1.5, "c": {"d": [1], "e": None}, "f": "none", "g": "7", "h": "x=y"}
    assert server.bodies[0].items() >= (expected | {"api_key": "hunter22"}).items()
    assert "hunter22" not in next(Path("results").glob("*/run.json")).read_text()
    same = Model("compatible:served", base_url=server.url, param=expected | {"api_key": "another"})
    assert harness.run(same, ONE).reused == 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gpt", {"param": ["max_output_tokens=99999"]}, "Use --max-output-tokens"),
        ("gemini", {"param": ['generationConfig={"candidateCount": 4}']}, "cannot set"),
        ("gpt", {"param": ["top_k"]}, "NAME=VALUE"),
        ("gpt", {"param": ["a=1", "a=2"]}, "twice"),
        ("gpt", {"param": ["a={'b': 1}"]}, "not valid JSON"),
        ("gpt", {"temperature": -1}, "0 or more"),
        ("gpt", {"top_p": 95}, "such as 0.95"),
        ("mock", {"system": "Hello"}, "does not apply"),
    ],
)
def test_mistakes(name, settings, message):
    with pytest.raises(UsageError, match=message):
        harness.dry_run(Model(name, **settings), ONE)


def test_a_setting_of_the_user_s_is_never_dropped(server):
    server.error = lambda *_: (400, {"error": {"message": "Unsupported parameter: temperature"}})
    server.fault = lambda prompt, attempt: "bad setting" if "temperature" in server.bodies[-1] else None
    with pytest.raises(UsageError, match="Unsupported parameter: temperature"):
        harness.run(Model("compatible:served", base_url=server.url, temperature=0), ONE)


def test_a_pipeline_gets_keyword_arguments():
    Path("tuned.py").write_text("import json\ndef reply(prompt, **settings): return json.dumps(settings)")
    harness.run(Model("python:tuned:reply", param=ALL["param"]), ONE)
    assert json.loads(records()[0]["reply"]["text"]) == EXTRA


@pytest.mark.parametrize(("model", "sent"), [("gpt-5", False), ("gpt-5.5", False), ("gpt-5.6", True), ("o3", False)])
def test_cache_options_go_only_to_models_that_have_them(model, sent, server):
    harness.run(f"openai:{model}", ONE)
    assert ("prompt_cache_options" in server.bodies[0]) == sent


@pytest.mark.parametrize("name", ["gpt", "claude", "gemini"])
def test_a_query_in_the_address_is_kept(name, server):
    url = f"{server.url}{'/v1' * (name == 'gpt')}?api-version=2026-05-01"
    assert harness.run(Model(name, base_url=url), ONE).complete
    assert server.queries[0]["api-version"] == "2026-05-01"


@pytest.mark.xdist_group("torch")
def test_local_weights():
    import torch
    import transformers

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.content }}\n{% endfor %}{{ '<think>' if enable_thinking is not false }}"
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, vocab_size=len(tokenizer)))
    network.generation_config.update(do_sample=True, temperature=0.6, top_p=0.95)
    network.save_pretrained("thinker")
    tokenizer.save_pretrained("thinker")

    def run(draws=1, **settings):
        problems, out = Problems("soluble", length=8, samples=1, draws=draws), tempfile.mkdtemp(dir=".")
        (cell,) = harness.run(Model("hf:thinker", max_output_tokens=3, **settings), problems, out=out).rows
        return cell, {record["reply"]["text"] for record in records(out)}

    own, texts = run(draws=3)
    assert (own.backend["temperature"], own.backend["top_p"], len(texts)) == (0.6, 0.95, 3)
    greedy, (text,) = run(temperature=0)
    assert greedy.backend.keys() == {"revision", "dtype"} and run(draws=2, top_p=1e-9)[1] == {text}
    assert run(system="Be brief.")[0].input_tokens > greedy.input_tokens
    assert text.startswith("<think>") and not min(run(param=["enable_thinking=false"])[1]).startswith("<think>")
    for settings, message in [({"param": ["top_k=3"]}, "takes top_k"), ({"temperature": 0, "draws": 2}, "greedy")]:
        with pytest.raises(UsageError, match=message):
            run(**settings)
