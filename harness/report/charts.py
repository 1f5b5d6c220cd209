"""The charts, in Vega-Lite. The page and the files for papers are drawn from the same definitions."""

import colorsys
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harness.core import UsageError, grouped
from harness.report.cells import Cell, checkpoints
from harness.report.settings import natural, task_in_words
from harness.report.text import one_line
from harness.report.vega import converted

Spec = dict[str, Any]
Share = Annotated[float, Meta(ge=0, le=1)]
Length = Annotated[int, Meta(ge=1)]

INK = "currentColor"  # black in a file, and the text's colour on the page
# Okabe and Ito's colours, less the yellow that white paper hides. A line also has its own marker and dashes.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
MORE_COLOURS = ("#8C6BD8", "#999933", "#AA4499", "#44AA99", "#A6761D", "#EE6677", "#888888")
SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right", "triangle-left")
DASHES = ([1, 0], [6, 3], [2, 2], [8, 2, 2, 2])
OUTCOMES = {
    "wrong": "#D55E00",
    "unparsed": "#F0E442",
    "truncated": "#0072B2",
    "refused": "#882255",
    "overflow": "#AAAAAA",
    "rejected": "#56B4E9",
    "error": INK,
}
MISTAKES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#888888")
MOST_BANDS = 4  # Past this many lines in a panel, shaded intervals hide each other, and bars take their place.
MOST_TICKS, MOST_COLUMNS, LEGEND_CHARACTERS = 6, 4, 34
PANEL_WIDTH, PANEL_HEIGHT, PNG_SCALE = 200, 160, 3
GRID_WIDTH, GRID_HEIGHT = 580, 700  # of all panels together, which keeps the type legible on a paper's page
MEASURE, SURVIVAL = "Exact match", "No error so far"
X_TITLES = {"updates": "Length (updates)", "tokens": "Prompt length (tokens)"}
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
STYLE: Spec = {
    "font": FONT,
    "view": {"stroke": None},
    "axis": {
        **dict.fromkeys(["labelColor", "titleColor", "domainColor", "tickColor", "gridColor"], INK),
        "gridOpacity": 0.1,
        "domainOpacity": 0.5,
        "tickOpacity": 0.5,
        "tickSize": 4,
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisX": {"grid": False, "labelAngle": 0, "labelFlush": False},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6},
    "header": {"labelColor": INK, "labelFontSize": 13, "labelFontWeight": "bold", "labelPadding": 6, "labelLimit": 0},
    "headerRow": {"labelFontSize": 11, "labelFontWeight": "normal", "labelOrient": "right", "labelPadding": 16},
    "legend": {"title": None, "orient": "bottom", "labelColor": INK, "labelFontSize": 12, "labelLimit": 0},
    "title": {"color": INK, "fontSize": 11, "fontWeight": "normal", "anchor": "start", "offset": 10},
}
# Both 4,096 and 4,000 are 4K, as context lengths are spoken of.
THOUSANDS = (
    "datum.value < 1000 || datum.value % 1000 && datum.value % 1024 ? format(datum.value, ',')"
    " : datum.value / (datum.value % 1000 ? 1024 : 1000) + 'K'"
)
APART: Spec = {"labelOverlap": True, "labelSeparation": 4}


class Point(Struct, omit_defaults=True):
    series: str
    task: str
    length: Length
    accuracy: Share | None
    low: Share | None = None
    high: Share | None = None
    n: int | None = None
    chance: Share | None = None
    tokens: Length | None = None  # in a prompt, on average
    training_length: Length | None = None
    run: str = ""  # Runs of one series share its colour, and each has its own line.
    band: str = ""  # the heading of its row of panels, with "; " between the lines
    place: str | float | None = None  # on the axis, where that is a setting

    def __post_init__(self) -> None:
        self.series, self.task = one_line(self.series), one_line(task_in_words(self.task))


def points(cell: Cell, series: str, run: str = "") -> list[Point]:
    """One, or a survival curve's."""
    if cell.survival:
        line = f"{run} {cell.length}"
        return [
            Point(series, cell.task, p.updates, p.survival, p.low, p.high, cell.n, run=line) for p in checkpoints(cell)
        ]
    figures = cell.accuracy, cell.low, cell.high, cell.n, cell.chance, cell.prompt_tokens
    return [Point(series, cell.task, cell.length, *figures, cell.backend.get("training_length"), run)]


def accuracy_chart(
    points: Iterable[Point], axis: str = "updates", palette: Sequence[str] = (), measure: str = MEASURE
) -> Spec:
    """`axis` is updates, tokens, or the title of the points' places. `palette` keeps a series' look across charts."""
    if not (scored := [point for point in points if point.accuracy is not None]):
        raise UsageError("No sample was scored, so there is nothing to draw. See the counts in `harness report`.")
    if axis == "tokens" and (uncounted := next((point for point in scored if not point.tokens), None)):
        raise UsageError(f"{uncounted.series} has no token counts. Draw it against updates.")
    field = {"updates": "length", "tokens": "tokens"}.get(axis, "place")
    rows = [{**msgspec.to_builtins(point), "x": getattr(point, field)} for point in scored]
    trained = {(p.task, p.band, p.training_length) for p in scored if p.training_length and axis == "updates"}
    guides = [
        {"task": task, "band": band, "guide": "trained", "x": length, "named": not number}
        for panel in grouped(sorted(trained), lambda each: each[:2]).values()
        for number, (task, band, length) in enumerate(panel)
    ]
    x, ends = _x_axis(axis, [row["x"] for row in rows + guides])
    layers = [*_guides(x, measure), *_lines(rows, x, palette, measure)]
    return _panels(layers, [*rows, *guides, *_chances(rows, ends)], _columns(x, measure))


def tag_chart(rows: Sequence[Spec], title: str, ranges: Sequence[str], palette: Sequence[str]) -> Spec:
    """Each row is a point whose `x` is one of the tag's `ranges`."""
    x = {"field": "x", "type": "ordinal", "title": title, "scale": {"type": "point", "domain": ranges}, "axis": APART}
    return _panels(_lines(rows, x, palette, MEASURE), rows, _columns(x, MEASURE))


def outcome_chart(cells: Iterable[Cell]) -> Spec:
    """The share of all samples that failed in each way."""
    rows = [
        {"task": task_in_words(cell.task), "length": cell.length, "kind": outcome, "rank": rank, "n": count}
        | {"share": count / sum(cell.counts.values())}
        for cell in cells
        for rank, (outcome, count) in enumerate(_failed(cell).items())
        if count or not rank  # An empty bar keeps its length on the axis.
    ]
    columns = {"length": "Length", "kind": "Outcome", "share": "Share", "n": "Samples"}
    return _panels([_bars(rows, OUTCOMES, "Share of samples")], rows, columns)


def mistake_chart(rows: Sequence[Spec], kinds: Sequence[str]) -> Spec:
    """Each row has the `share` of a `kind`, in the answers `of` the model or of a guess."""
    bars = _bars(rows, dict(zip(kinds, MISTAKES, strict=True)), "Share of wrong answers")
    whose, order = {"field": "of", "type": "ordinal"}, {"domain": ["model", "guess"]}
    legend = {"symbolType": "square", "symbolFillColor": INK, "symbolStrokeWidth": 0}
    bars["encoding"]["xOffset"] = whose | {"scale": order}
    bars["encoding"]["opacity"] = whose | {"scale": {**order, "range": [1, 0.4]}, "legend": legend}
    columns = {"length": "Length", "of": "Answers of", "kind": "Mistake", "share": "Share", "n": "Diagnosed"}
    number = {"x": bars["encoding"]["x"], "text": {"field": "n", "type": "quantitative", "aggregate": "max"}}
    above = {"type": "text", "color": INK, "fontSize": 10, "baseline": "bottom", "y": 3}
    return _panels([bars, {"mark": above, "encoding": number}], rows, columns)


def drawn(charts: Sequence[tuple[str, Spec]], suffix: str) -> bytes:
    """The charts one above the other, each under its heading, as .svg, .png or .pdf."""
    import vl_convert  # Only a figure needs it in this process.

    longest = max(len(row.get("series", "")) for _, chart in charts for row in chart["data"]["values"])
    room = LEGEND_CHARACTERS * max(chart.get("columns", 3.5) for _, chart in charts)
    stack = {
        "vconcat": [
            {**chart, "title": {"text": textwrap.wrap(one_line(heading), max(int(room), 60))}} if heading else chart
            for heading, chart in charts
        ],
        "spacing": 32,
        "resolve": {"scale": dict.fromkeys(["color", "shape", "strokeDash"], "independent")},
        "config": {**STYLE, "legend": {**STYLE["legend"], "columns": max(int(room // (longest + 4)), 1)}},
    }
    svg = converted("vegalite_to_svg", vl_spec=stack, allowed_base_urls=[])
    if suffix.lower() == ".svg":
        return svg.encode()
    return vl_convert.svg_to_pdf(svg) if suffix.lower() == ".pdf" else vl_convert.svg_to_png(svg, scale=PNG_SCALE)


def _x_axis(axis: str, places: Sequence[Any]) -> tuple[Spec, Sequence[Any]]:
    """The encoding, and its two ends."""
    values, x = sorted(set(places), key=natural), {"field": "x", "title": X_TITLES.get(axis, axis)}
    least, most = values[0], values[-1]
    if isinstance(least, str):
        slant = {"labelAngle": -35, "labelLimit": 0} if sum(map(len, values)) > 18 else {}
        return x | {"type": "ordinal", "scale": {"type": "point", "domain": values}, "axis": slant}, (least, most)
    if axis in X_TITLES or 0 < 4 * least <= most:
        ends = [least / 1.2, most * 1.2]
        scale: Spec = {"type": "log", "base": 2}
    else:
        margin = (most - least) / 12 or 1
        ends, scale = [least - margin, most + margin], {"zero": False}
    is_few = axis == "updates" and len(values) <= MOST_TICKS
    ticks = _ticks(*ends) if axis in X_TITLES and not is_few else values
    labels = {"values": ticks, "labelExpr": THOUSANDS, **APART}
    return x | {"type": "quantitative", "scale": scale | {"domain": ends, "nice": False}, "axis": labels}, ends


def _colour(place: int) -> str:
    """No two are the same, however many there are."""
    if place < len(named := COLOURS + MORE_COLOURS):
        return named[place]
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(place * 0.618034 % 1, 0.5, 0.55)).hex()


def _lines(rows: Sequence[Spec], x: Spec, palette: Sequence[str], measure: str) -> list[Spec]:
    names = dict.fromkeys(row["series"] for row in rows)
    order = dict.fromkeys([*palette, *names]) if names.keys() <= set(palette) else names
    places = {name: place for place, name in enumerate(order) if name in names}

    def by_series(looks: Iterable[Any]) -> Spec:
        legend = {"symbolOpacity": 1, "symbolStrokeWidth": 0, "symbolLimit": 0, "columnPadding": 14, "rowPadding": 4}
        scale = {"domain": list(places), "range": list(looks)}
        return {"field": "series", "type": "nominal", "scale": scale, "legend": legend}

    panels = grouped(rows, lambda row: (row["task"], row.get("band"))).values()
    lines = [grouped(panel, lambda row: (row["series"], row.get("run"))).values() for panel in panels]
    shaded = all(len(panel) <= MOST_BANDS and min(map(len, panel)) > 1 for panel in lines)
    line = {"x": x, "color": by_series(map(_colour, places.values())), "detail": {"field": "run", "type": "nominal"}}
    interval = line | {"y": _share("low", measure), "y2": {"field": "high"}}
    line |= {"y": _share("accuracy", measure)}
    dashes = by_series(DASHES[at // len(COLOURS) % len(DASHES)] for at in places.values())
    shapes = by_series(SHAPES[at % len(SHAPES)] for at in places.values())
    marker = {"type": "point", "filled": True, "opacity": 1, "size": 32 if shaded else 26}
    return [
        _layer("!datum.guide", {"type": "area" if shaded else "rule", "opacity": 0.11 if shaded else 0.5}, interval),
        _layer("!datum.guide", {"type": "line", "strokeWidth": 1.6}, line | {"strokeDash": dashes}),
        _layer("!datum.guide", marker, line | {"shape": shapes}),
    ]


def _bars(rows: Sequence[Spec], colours: Mapping[str, str], measure: str) -> Spec:
    seen = {kind: colour for kind, colour in colours.items() if any(row["kind"] == kind for row in rows)}
    labels = {"labelExpr": THOUSANDS, **APART}
    encoding = {
        "x": {"field": "length", "type": "ordinal", "title": X_TITLES["updates"], "axis": labels},
        "y": _share("share", measure),
        "color": {"field": "kind", "type": "nominal", "scale": {"domain": list(seen), "range": list(seen.values())}},
        "order": {"field": "rank", "type": "quantitative"},
    }
    return {"mark": {"type": "bar"}, "encoding": encoding}


def _guides(x: Spec, measure: str) -> list[Spec]:
    chance = {"x": x, "y": _share("chance", measure)}
    dashed = {"color": INK, "opacity": 0.55, "strokeDash": [3, 3], "strokeWidth": 1}
    words = {"type": "text", "color": INK, "opacity": 0.7, "fontSize": 10, "baseline": "bottom", "dy": -2}
    return [
        _layer("datum.guide == 'chance'", {"type": "line", **dashed}, chance),
        _layer("datum.first", words | {"text": "chance", "align": "left", "dx": 2}, chance),
        _layer("datum.guide == 'trained'", {"type": "rule", **dashed}, {"x": x}),
        _layer("datum.named", words | {"text": "training length", "y": 0}, {"x": x}),
    ]


def _layer(only: str, mark: Spec, encoding: Spec) -> Spec:
    return {"transform": [{"filter": only}], "mark": mark, "encoding": encoding}


def _chances(rows: Sequence[Spec], ends: Sequence[Any]) -> Iterator[Spec]:
    """A line across each panel, named in the first. Chance can change along the axis."""
    panels = grouped((row for row in rows if "chance" in row), lambda row: (row["task"], row.get("band", "")))
    for number, ((task, band), panel) in enumerate(panels.items()):
        places = grouped(sorted(panel, key=lambda row: natural(row["x"])), lambda row: row["x"])
        line = {x: max(row["chance"] for row in at) for x, at in places.items()}
        heights = list(line.values())
        for x, chance in ({ends[0]: heights[0], ends[1]: heights[-1]} | line).items():
            first = x == ends[0] and not number
            yield {"task": task, "band": band, "guide": "chance", "x": x, "chance": chance, "first": first}


def _columns(x: Spec, measure: str) -> dict[str, str]:
    return {"series": "Line", "x": x["title"], "accuracy": measure, "low": "95% from", "high": "95% to", "n": "n"}


def _panels(layers: Sequence[Spec], rows: Sequence[Spec], columns: Mapping[str, str]) -> Spec:
    """`columns` are the fields that the page reads out for a mark, and lists in its table."""
    rows = [{"band": ""} | row for row in rows]
    tasks, bands = (list(dict.fromkeys(row[field] for row in rows)) for field in ("task", "band"))
    # Vega would sort an empty panel first, and so put the others under the wrong headings.
    empty = set(product(tasks, bands)) - {(row["task"], row["band"]) for row in rows}
    rows += [{"task": task, "band": band, "guide": "empty"} for task, band in sorted(empty)]
    # Vega-Lite would write a list to sort by into an expression, and loses it in a grid.
    rows = [row | {"across": tasks.index(row["task"]), "down": bands.index(row["band"])} for row in rows]
    across = {"field": "task", "type": "nominal", "title": None, "sort": {"op": "min", "field": "across"}}
    panel = {"layer": layers, "width": PANEL_WIDTH, "height": PANEL_HEIGHT}
    spec = {"data": {"values": rows}, "usermeta": {"columns": list(columns.items())}, "spec": panel}
    if len(bands) == 1:
        wrap = math.ceil(len(tasks) / math.ceil(len(tasks) / MOST_COLUMNS))
        return spec | {"facet": across, "columns": wrap, "spacing": 20, "resolve": {"axis": {"x": "independent"}}}
    width = max(min(PANEL_WIDTH, GRID_WIDTH // len(tasks) - 12), 90)
    panel |= {"width": width, "height": max(min(round(0.85 * width), GRID_HEIGHT // len(bands) - 12), 76)}
    header = {"labelExpr": "split(datum.value, '; ')"}
    down = across | {"field": "band", "sort": {"op": "min", "field": "down"}, "header": header}
    return spec | {"facet": {"column": across, "row": down}, "spacing": 12}


def _share(field: str, title: str) -> Spec:
    # The room above 100% is for the markers, which would otherwise push a panel's heading out of line.
    scale, axis = {"domain": [0, 1.04], "nice": False}, {"format": ".0%", "values": [0, 0.25, 0.5, 0.75, 1]}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def _ticks(least: float, most: float) -> list[int]:
    powers = range(math.ceil(math.log2(least)), math.floor(math.log2(most)) + 1)
    every = math.ceil(len(powers) / MOST_TICKS) or 1
    return [2**power for power in powers[::every]] or [round(math.sqrt(least * most))]


def _failed(cell: Cell) -> dict[str, int]:
    counts = {str(status): count for status, count in cell.counts.items()}
    return {"wrong": max(counts.pop("ok") - round(cell.correct * cell.scored / (cell.n or 1)), 0), **counts}
