"""The wheel, the generated files and the docs."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from conftest import HARNESS, ROOT
from generate import generated


def test_the_wheel_holds_the_whole_tree_and_nothing_at_the_top():
    for name in ("harness", "tasks", "prompts"):
        shutil.copytree(ROOT / name, f"tree/{name}", symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "tree")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "tree"], check=True, capture_output=True
    )
    packed = {name for name in zipfile.ZipFile(next(Path("dist").glob("*.whl"))).namelist() if ".dist-info" not in name}
    files = [
        path.relative_to("tree")
        for name in ("harness", "tasks", "prompts")
        for path in Path("tree", name).rglob("*")
        if path.is_file()
    ]
    assert packed == {str(path if path.parts[0] == "harness" else "harness" / path) for path in files}


def test_generated_files_are_current():
    expected = generated()
    assert {path: path.read_text(encoding="utf-8") for path in expected} == expected, "Run `make generated`."
    assert set((ROOT / "tasks/lm_eval").glob("*.yaml")) < set(expected)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_in_the_docs_runs():
    blocks = [block for page in PAGES for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]
    assert blocks
    for block in blocks:
        subprocess.run([sys.executable, "-c", block], check=True, capture_output=True)


def test_the_commands_in_the_docs_that_need_no_model_run():
    shutil.copytree(ROOT / "examples", "examples")
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"^harness .*", page.read_text().replace("\\\n", ""), re.MULTILINE)
    ]
    offline = [
        line
        for line in lines
        if re.search(r"--model mock|--dry-run|^harness (sample|audit|export|list|report|show)", line)
    ]
    assert len(offline) > 10
    for line in sorted(set(offline), key=lambda line: line.split()[1] in ("report", "show")):
        subprocess.run(line.replace("harness", HARNESS, 1), shell=True, check=True, capture_output=True)


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
