"""Says what to type, when the command line cannot be parsed."""

import dataclasses
import difflib
import inspect
import re

from cyclopts import App, CycloptsError
from cyclopts.exceptions import MissingArgumentError, UnknownCommandError, UnknownOptionError, UnusedCliTokensError

from harness.core import UsageError, kebab_case

# Flags that people bring from other tools, and ours.
HABITS = {
    "limit n num-samples n-samples": "--samples",
    "num-fewshot fewshot": "--set shots=N",
    "max-tokens max-new-tokens": "--max-output-tokens",
    "max-connections num-concurrent": "--concurrency",
    "top-k min-p stop gen-kwargs extra-body": "--param NAME=VALUE",
    "system-prompt system-message system-instruction": "--system",
    "epochs repeats num-draws": "--draws",
    "tensor-parallel-size tp gpu-memory-utilization quantization": "--server-args '--NAME VALUE'",
    "wandb wandb-project report-to": "--tensorboard FOLDER, which Weights & Biases can sync",
    "lr": "--learning-rate",
    "format": "--csv or --json",
}
NOT_FLAGS = {
    "api-key key token": "Keys come from the environment or from .env, as in OPENAI_API_KEY=...",
}


def explain(error: CycloptsError, app: App) -> str:
    if isinstance(error, UnknownCommandError):
        word, commands = (error.unused_tokens or [""])[0], [name for name in app if not name.startswith("-")]
        if word.startswith("-"):
            return "Start with a command, as in: harness run --model mock --task statebench"
        return str(UsageError.unknown("command", word, commands))
    message = f"{_cause(error)} See `{' '.join(['harness', *(error.command_chain or ())])} --help`."
    if isinstance(error, MissingArgumentError):
        return " ".join([message, *re.findall(r"Example: .*", inspect.getdoc(error.target) or "")])
    return message


def _cause(error: CycloptsError) -> str:
    if isinstance(error, MissingArgumentError) and (argument := error.argument):
        name = argument.name if argument.field_info.is_keyword_only else argument.name.lstrip("-").upper()
        hint = "".join(re.findall(r"Did you mean .*", str(error))) or argument.parameter.help or ""
        return f"{name} needs a value. {hint}".rstrip()
    if isinstance(error, UnusedCliTokensError):
        words = re.sub(r"=\S+", "=...", " ".join(error.unused_tokens or ()))  # A value may be a key.
        return f"Cannot place {words!r}. Give it a flag, join it to a list with a comma, or leave it out."
    if isinstance(error, UnknownOptionError):
        flag = (error.token.keyword or error.token.value).partition("=")[0]
        ours = {argument.name for argument in error.argument_collection}
        if advice := _advice(kebab_case(flag.lstrip("-")), ours):
            return f"Unknown option: {flag}. {advice}"
        # cyclopts takes any flag with half its letters in common for a typing error.
        near = difflib.get_close_matches(kebab_case(flag), ours, n=1, cutoff=0.75)
        return f"Unknown option: {flag}." + "".join(f" Did you mean {name}?" for name in near)
    return str(error)


def _advice(name: str, flags: set[str]) -> str:
    from harness.tasks import FAMILIES, LEVELS

    options = {field.name for task in LEVELS + FAMILIES for field in dataclasses.fields(task)}
    habits = HABITS | {kebab_case(option): f"--set {option}=VALUE" for option in options}
    advice = {names: f"Use {ours}." for names, ours in habits.items() if ours.split()[0] in flags} | NOT_FLAGS
    return next((text for names, text in advice.items() if name in names.split()), "")
