"""The backends, by provider. Each loads only when it is used."""

import dataclasses
import math
import os
import re
from collections.abc import Callable
from typing import Any

from harness.backends.base import Backend, Model
from harness.core import UsageError, kebab_case
from harness.extras import needing_extra
from harness.registry import Registry

PROVIDERS: Registry[type[Backend]] = Registry(
    "provider",
    "harness.backends",
    {
        "openai": f"{__name__}.openai:OpenAI",
        "anthropic": f"{__name__}.anthropic:Anthropic",
        "gemini": f"{__name__}.gemini:Gemini",
        "azure": f"{__name__}.azure:Azure",
        "bedrock": f"{__name__}.bedrock:Bedrock",
        "vertex": f"{__name__}.vertex:Vertex",
        "compatible": f"{__name__}.compatible:Compatible",
        "vllm": f"{__name__}.vllm:VLLM",
        "hf": f"{__name__}.hf:HuggingFace",
        "checkpoint": f"{__name__}.checkpoint:Checkpoint",
        "python": f"{__name__}.pipeline:Pipeline",
        "mock": f"{__name__}.mock:Mock",
    },
)
ALIASES = {
    "gpt": "openai:gpt-6-sol",
    "claude": "anthropic:claude-opus-5-5",
    "gemini": "gemini:gemini-3.8-flash",
    "olmo": "vllm:allenai/Olmo-3-1025-7B",
    "olmo-hybrid": "vllm:allenai/Olmo-Hybrid-7B",
    "mock": "mock:oracle",
}
EXTRAS = {"checkpoint": "train", "bedrock": "bedrock"}
ID_STARTS = {"openai": r"gpt-|o\d", "anthropic": "claude-", "gemini": "gemini-"}
# Other tools' names for providers.
ELSEWHERE = {
    "ollama": "compatible:{} --base-url http://localhost:11434/v1",
    "google": "gemini:{}",
    "claude": "anthropic:{}",
    "aws": "bedrock:{}",
    "huggingface": "hf:{}",
}
FOR_EVERY_BACKEND = {"model", "concurrency", "price"}
MOST_CONCURRENCY = 1000


def make_backend(model: Model) -> Backend:
    from harness.backends.secrets import load_environment

    provider, name = split_model(model.model)
    load_environment()
    with needing_extra(EXTRAS.get(provider, "local"), f"{provider}: models"):
        backend = PROVIDERS.find(provider)
    if not (isinstance(backend, type) and issubclass(backend, Backend)):
        raise UsageError(f"{provider} is no harness.Backend. For a function or a class of your own, use python:.")

    for setting, value in vars(model).items():
        flag = "--" + kebab_case(setting)
        if value is not None and setting not in backend.settings | FOR_EVERY_BACKEND:
            raise UsageError(f"{flag} does not apply to {provider}: models. Leave it out.")
        if isinstance(value, int | float) and setting not in ("temperature", "price") and not 0 < value < math.inf:
            raise UsageError(f"{flag} is {value}. Give a number above 0.")
    if not 0 <= (model.temperature or 0) < math.inf or (model.top_p or 1) > 1:
        raise UsageError("--temperature must be 0 or more, and --top-p a share such as 0.95.")
    if (model.concurrency or 0) > MOST_CONCURRENCY:
        raise UsageError(f"--concurrency is {model.concurrency}. Give {MOST_CONCURRENCY} or less.")
    # Each has one spelling, since it is part of the run's identity.
    spelled: dict[str, Any] = {
        key: word.strip().lower() for key in ("effort", "dtype") if (word := getattr(model, key))
    }
    spelled |= {key: float(number) for key in ("temperature", "top_p") if (number := getattr(model, key)) is not None}
    spelled["system"] = (model.system or "").replace("\r\n", "\n").lstrip("\ufeff").strip() or None
    made = backend(name, dataclasses.replace(model, **spelled))
    made.label, made.lane = f"{provider}:{made.name}", made.lane or provider
    return made


def split_model(given: str | Callable[..., Any]) -> tuple[str, str]:
    if callable(given):
        named = given if hasattr(given, "__qualname__") else getattr(given, "func", type(given))
        return "python", f"{named.__module__}:{named.__qualname__}"
    if not isinstance(given, str):
        raise UsageError(f"A model is a name, a function or a class, and not {type(given).__name__}.")
    own = re.fullmatch(r"\s*(([\w.]+):[A-Z]\w*):(.+)", given)  # a backend's module:Class
    if own and own[2].lower() not in PROVIDERS:
        return own[1], own[3].strip()
    provider, colon, name = ALIASES.get(given.strip().lower(), given.strip()).partition(":")
    if not colon or provider.lower() not in PROVIDERS:
        raise UsageError(_how_to_name(given.strip()))
    if not name.strip():
        raise UsageError(f"{given} names no model. Write provider:id, as in {ALIASES['gpt']}.")
    return provider.lower(), name.strip()


def _how_to_name(given: str) -> str:
    if "://" in given:  # It can hold credentials, so it is not quoted.
        return "--model has an address. Write --model compatible:NAME --base-url ADDRESS."
    if "," in given:
        return "That names several models. Give them as a list."
    if ":" in given:
        provider, _, name = given.partition(":")
        if advice := ELSEWHERE.get(provider.lower()):
            return f"There is no provider {provider}. Write --model {advice.format(name)}"
        if re.match(r"latest|[\d.x]+[bm]\b", name, re.IGNORECASE):
            return f"That looks like a tag of Ollama's. Write --model {ELSEWHERE['ollama'].format(given)}"
        error = UsageError.unknown("provider", provider, PROVIDERS)
        return f"{error} Any other server with Chat Completions is compatible:NAME, with --base-url."
    id = given.rpartition("/")[2].lower()
    names = [f"{provider}:{id}" for provider, start in ID_STARTS.items() if re.match(start, id)]
    if os.path.exists(f"{given}/metrics.jsonl"):  # noqa: PTH110  (A Path would raise for too long a name.)
        names = [f"checkpoint:{given}"]
    elif "/" in given:
        names.append(f"hf:{given}")
    if names:
        return f"Name the provider of {given} too: --model {' or '.join(names)}"
    return f"{UsageError.unknown('model', given, ALIASES)} Any other is written provider:id, as in hf:{given}."
