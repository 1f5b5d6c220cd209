"""The page in a real browser, and the figures."""

import itertools
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import altair
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import harness
from harness import Problems, Report, UsageError
from harness.core import Reply
from harness.report import charts

from conftest import cli
from planted import HOSTILE, plant

BROWSERS = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, BROWSERS), None)
TWO_TASKS = Problems("soluble,general_finite", length=[8, 32, 128], samples=8)

pytestmark = pytest.mark.xdist_group("drawing")  # Each process takes seconds to start Vega.


def steady(sample, number):
    return Reply("ok", sample.answer, input_tokens=len(sample.prompt))


def faulty(sample, number):
    faults = [Reply("ok", HOSTILE + "x" * 5000), Reply("truncated"), Reply("refused"), Reply("overflow")]
    reply = faults[number] if number < 4 else Reply("ok", sample.answer if sample.length < 128 else "ANSWER: a = 999")
    reply.input_tokens = 0 if reply.status == "overflow" else len(sample.prompt)
    return reply


@pytest.mark.skipif(not CHROMIUM, reason="Install Chromium, or set CHROMIUM to its path.")
def test_the_page_in_a_browser():
    plant("checkpoint:steady", TWO_TASKS, steady, {"training_length": 32})
    plant(
        "checkpoint:steady",
        Problems("soluble", length=[8, 32], samples=2, format="rooms"),
        steady,
        {"training_length": 32},
    )
    plant(
        "checkpoint:steady", Problems("soluble", length=8, options={"filler": "hard"}), steady, {"training_length": 32}
    )
    plant(f"z{HOSTILE}", TWO_TASKS, faulty)
    Report().save_html("report.html")
    problems, requests, address = [], [], Path("report.html").resolve().as_uri()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(30_000)
        expect.set_options(timeout=30_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        expect(page.locator("nav li")).to_have_count(3)
        section = page.locator("section").first
        expect(section.locator("tbody tr").first).to_contain_text("> 128")

        curves = section.locator(".chart:visible").first
        expect(curves.locator(".mark-symbol.role-mark path")).to_have_count(12)
        for words in ("chance", "training length", "general_finite", "</script>"):
            expect(curves).to_contain_text(words)
        curves.locator(".role-legend-label text").first.click(force=True)
        expect(curves.locator(".mark-symbol.role-mark path[opacity='1']")).to_have_count(6)
        section.locator("select").first.select_option("tokens")
        expect(curves).to_contain_text("Prompt length (tokens)")
        expect(section.locator(".chart:visible").nth(1)).to_contain_text("Dependency length")

        expect(section.get_by_text("every sample is right")).to_be_visible()
        expect(section.locator(".leads:visible td").first).to_contain_text("+61.9")  # 13 of 21 shared samples
        section.locator(".models select").select_option(index=1)
        detail = section.locator(".models .option:visible")
        expect(detail.locator(".leads td").first).to_contain_text("-61.9")
        expect(detail.locator(".role-legend-label")).to_have_text(list(charts.OUTCOMES)[:5])
        failure = detail.locator(".sample", has_text="unparsed").first
        failure.locator("summary").click()
        expect(failure.locator("pre").first).to_contain_text(next(harness.sample(TWO_TASKS))["program"])
        expect(failure.locator("pre").nth(1)).to_contain_text("</script><script>window.hacked=1</script>")
        expect(failure.locator("pre").nth(1)).to_contain_text("characters left out")
        expect(detail.locator(".sample", has_text="a = 999").first.locator("mark").first).to_have_text("999")
        expect(detail.locator(".run .command").first).to_contain_text("--length 8,32,128 --samples 8")
        whole = failure.locator(".command").inner_text()

        expect(page.locator("#slices .chart:visible")).to_contain_text("format=rooms")
        page.locator("#slices select").select_option(index=1)
        expect(page.locator("#slices .chart:visible")).to_contain_text("filler=hard")

        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 375, "height": 700})
        page.wait_for_timeout(100)
        expect(page.locator(".chart:visible svg.marks")).to_have_count(page.locator(".chart:visible").count())
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        expect(curves.locator(".role-axis-title text").first).to_have_css("fill", re.compile("currentcolor|228, 231"))
        assert page.evaluate("[window.hacked ?? 0, document.images.length]") == [0, 0]
    assert problems == [] and requests == [address]
    assert "x" * 5000 in cli(whole.removeprefix("harness ")).stdout


def test_a_page_replaces_only_a_page_and_stays_small():
    problems = Problems("soluble", length=8, samples=30, options={"variables": 200, "values": 300})
    plant("a", problems, lambda *_: Reply("ok", "<" * 20_000, reasoning="x" * 20_000))
    plant("b", Problems("aperiodic", length=8, samples=1, mode="choice"), lambda *_: Reply("error"))
    report = Report()
    for _ in range(2):
        report.save_html("new/Report.HTML")
    assert Path("new/Report.HTML").stat().st_size < 1_200_000
    Path("mine.html").write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        report.save_html("mine.html")
    report.save_html("mine.html", overwrite=True)
    assert "nothing scored" in Path("mine.html").read_text()


def texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_figures_in_each_format():
    plant(HOSTILE, TWO_TASKS, faulty)
    harness.run("mock", Problems("soluble", length=[1, 2, 4], samples=2, mode="choice"))
    assert not cli("report --figure a.svg --figure a.PNG --figure a.pdf --axis Tokens").stdout
    assert Path("a.PNG").read_bytes().startswith(b"\x89PNG") and Path("a.pdf").read_bytes().startswith(b"%PDF")
    words = texts("a.svg")
    assert {"soluble", "chance", "Prompt length (tokens)", "mock:oracle (a mock)"} <= set(words)
    assert any(word.startswith("</script><script>") for word in words) and "<script" not in Path("a.svg").read_text()
    assert sum("protocol=strict" in word for word in words) == 2
    with pytest.raises(UsageError, match="--force"):
        Report().save_figure("a.svg")


def test_a_figure_of_chosen_rows_draws_each_run_and_pools_none():
    for arch, seed in itertools.product(("gdn", "lstm"), (0, 1)):
        plant(f"checkpoint:{arch}-{seed}", TWO_TASKS, steady, {"arch": arch, "training_length": 16})
    harness.save_figure(harness.read_report(), "cells.svg", label=lambda cell: cell.backend["arch"])
    assert {"gdn", "lstm", "training length"} <= set(texts("cells.svg"))
    assert Path("cells.svg").read_text().count('aria-roledescription="point"') == 24
    plant("other", Problems("soluble", length=8, samples=1, options={"protocol": "published"}), steady)
    harness.save_figure(Report().rows(), "cells.svg", overwrite=True)
    assert {"checkpoint:gdn-0, protocol=strict", "other, protocol=published"} <= set(texts("cells.svg"))

    rows = [
        {"arch": "gdn", "task": "t", "length": n, "accuracy": share}
        for n, share in [(1, 1), (2, np.float64(0.5)), (4, 0)]
    ]
    harness.save_figure(rows, "rows.svg", label="arch")
    points = [e for e in ElementTree.parse("rows.svg").iter() if e.get("aria-roledescription") == "point"]
    x, y = np.array([re.findall(r"[\d.]+", point.get("transform")) for point in points], dtype=float).T
    assert np.diff(x, 2) == pytest.approx(0, abs=1e-6) == np.diff(y, 2) and y[0] < y[2] == charts.PANEL_HEIGHT
    for wrong, message in [(rows * 2, "its own label"), ([{**rows[0], "accuracy": 90}], "<= 1"), ([], "nothing")]:
        with pytest.raises(UsageError, match=message):
            harness.save_figure(wrong, "wrong.svg", label="arch")


def test_the_chart_definitions_are_valid_vega_lite():
    plant("a", TWO_TASKS, faulty)
    cells = harness.read_report()
    for spec in (charts.accuracy_chart(charts.point(cell, "a") for cell in cells), charts.outcome_chart(cells)):
        altair.FacetChart.validate({**spec, "config": charts.STYLE})


# Viénot, Brettel and Mollon's simulations, in linear RGB.
DICHROMATS = {
    "protan": [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    "deutan": [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
}


def least_distance(colours, vision):
    """Between any two, in CIELAB."""
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in colours if colour != charts.INK]) / 255
    seen = np.clip(rgb**2.2 @ np.transpose(DICHROMATS[vision]), 0, 1)
    x, y, z = np.cbrt(np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]) @ seen.T)
    lab = np.transpose([116 * y, 500 * (x - y), 200 * (y - z)])
    return min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2))


@pytest.mark.parametrize("vision", DICHROMATS)
def test_colour_blind_readers_can_tell_the_colours_apart(vision):
    assert least_distance(["#CC4444", "#668833"], "deutan") < 15
    assert least_distance(charts.COLOURS, vision) > 15 and least_distance(charts.OUTCOMES.values(), vision) > 15
