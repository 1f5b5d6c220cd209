"""Writes the files that are made from the code: the gallery and the README's figure."""

import json
from pathlib import Path

import harness
from harness.lab.studies.statebench import MAIN
from harness.tasks.statebench.wording import FORMATS

ROOT = Path(__file__).parent.parent
LEVELS = {"spreadsheet": "soluble", "cubes": "soluble", "lights": "aperiodic"}


def gallery() -> str:
    parts = [
        "# Gallery\n\nOne trace in each format, with its answer. `make generated` writes this page.\n"
        "To see a whole prompt, with its rules and question, run:\n\n"
        "```sh\nharness sample --task soluble --format cubes --length 4 --set variables=3 --set values=10\n```"
    ]
    for format in FORMATS:
        task = LEVELS.get(format, "general_finite")
        problems = harness.Problems(task, length=4, samples=1, format=format, options={"variables": 3, "values": 10})
        (row,) = harness.sample(problems)
        text = " ".join(row["program"].split()).replace("<", "&lt;")
        parts.append(f"## {format}, at `{task}`\n\n> {text}\n\n`{row['answer']}`")
    return "\n\n".join(parts) + "\n"


def generated() -> dict[Path, str]:
    return {ROOT / "docs/gallery.md": gallery()}


def draw_figure(path: Path = ROOT / "docs/accuracy.svg") -> None:
    summary = json.loads((ROOT / "results/studies/statebench/summary.json").read_bytes())
    rows = [
        {name: point[name] for name in ("length", "accuracy")}
        | {"task": point["panel"], "model": job["series"], "run": job["seed"]}
        | {"training_length": result["training_length"]}
        for result in summary["results"]
        if (job := result["job"])["series"] in MAIN
        for point in result["points"]
    ]
    harness.save_figure(rows, path, title=summary["note"], overwrite=True)


if __name__ == "__main__":
    draw_figure()
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
