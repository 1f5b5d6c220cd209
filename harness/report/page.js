// Fits each chart to the page's width, and draws it when it is first shown.
(() => {
  const NARROWEST_PANEL = 135, WIDEST_PANEL = 420, Y_AXIS = 64, GAP = 26, CHARACTER = 6.4, LEGEND_SYMBOL = 44;
  const charts = new Map();

  function fitted(source, width) {
    const spec = { ...JSON.parse(source), config: JSON.parse(document.getElementById("chart-style").textContent) };
    const most = Math.max(1, Math.floor((width - Y_AXIS + GAP) / (NARROWEST_PANEL + GAP)));
    spec.columns = most < spec.columns ? Math.min(most, 2) : spec.columns;
    spec.spec.width = Math.min(WIDEST_PANEL, Math.floor((width - Y_AXIS + GAP) / spec.columns - GAP));
    spec.spec.height = Math.max(125, Math.min(230, spec.spec.width * 0.8));
    const longest = Math.max(...spec.data.values.map((row) => (row.series ?? row.outcome ?? "").length));
    spec.config.legend.columns = Math.max(1, Math.floor((width - Y_AXIS) / (longest * CHARACTER + LEGEND_SYMBOL)));
    spec.config.legend.labelLimit = width - Y_AXIS - 24;
    return { ...spec, background: null };
  }

  // A click on the legend fades the other lines.
  function pickable(spec) {
    const layers = spec.spec.layer.filter((layer) => layer.encoding.color?.field === "series");
    for (const { mark, encoding } of layers) {
      encoding.opacity = { condition: { param: "picked", value: mark.opacity ?? 1 }, value: 0.1 * (mark.opacity ?? 1) };
    }
    if (layers.length) layers.at(-1).params = [{ name: "picked", select: { type: "point", fields: ["series"] }, bind: "legend" }];
    return spec;
  }

  // A hidden chart has no width, so this also notices when one is chosen.
  const observer = new ResizeObserver((changes) => {
    for (const { target, contentRect: { width } } of changes) {
      const chart = charts.get(target);
      if (!width || width === chart.width) continue;
      chart.width = width;
      chart.drawn = chart.drawn.then(async (old) => {
        await new Promise((resume) => setTimeout(resume));
        old?.finalize();
        const holder = document.createElement("div");
        target.replaceChildren(holder);
        const theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
        // `ast` interprets Vega's expressions, since the page forbids eval.
        const options = { actions: false, renderer: "svg", ast: true, tooltip: { theme } };
        return vegaEmbed(holder, pickable(fitted(chart.source, width)), options);
      });
    }
  });
  for (const figure of document.querySelectorAll(".chart")) {
    charts.set(figure, { source: figure.textContent, drawn: Promise.resolve() });
    observer.observe(figure);
  }

  for (const choice of document.querySelectorAll(".choice")) {
    choice.querySelector("select").addEventListener("change", ({ target }) => {
      choice.querySelectorAll(".option").forEach((option, place) => (option.hidden = place !== target.selectedIndex));
    });
  }
})();
