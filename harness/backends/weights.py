"""Tells one set of weights from another."""

import hashlib
from pathlib import Path

from harness.core import digest

MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model")


def split_revision(name: str) -> tuple[str, str | None]:
    """`org/model@branch` names a revision on the Hub."""
    model, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    return model, revision or None


def folder_hash(folder: Path) -> str:
    hashes = {}
    for path in folder.iterdir():
        if path.suffix in MODEL_FILES:
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)
