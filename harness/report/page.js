// Fits each chart to the page's width, draws it when it is first shown, and reads out, lists and saves its values.
(() => {
  const NARROWEST_PANEL = 120, WIDEST_PANEL = 900, Y_AXIS = 64, ROW_HEADING = 50, GAP = 26, CHARACTER = 6.8;
  const LEGEND_SYMBOL = 44, REACH = 60, PNG_SCALE = 3, FADED = 0.1;
  const SHARES = new Set(["accuracy", "low", "high", "share"]);
  const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };
  const style = document.getElementById("chart-style").textContent;
  const charts = new Map();

  function fitted(source, width) {
    const spec = { ...JSON.parse(source), config: JSON.parse(style), background: null };
    const room = (margin) => Math.max(1, Math.floor((width - margin + GAP) / (NARROWEST_PANEL + GAP)));
    const panels = new Set(spec.data.values.map((row) => row.task)).size;
    const isGrid = spec.facet.row && panels <= room(Y_AXIS + ROW_HEADING);
    if (spec.facet.row) spec.config.legend.orient = "top"; // It would be screens away.
    if (spec.facet.row && !isGrid) unfold(spec, panels);
    if (!isGrid && room(Y_AXIS) < spec.columns) spec.columns = Math.min(room(Y_AXIS), 2);
    const across = (width - Y_AXIS - (isGrid ? ROW_HEADING : 0) + GAP) / (spec.columns ?? panels) - GAP;
    spec.spec.width = Math.min(WIDEST_PANEL, Math.floor(across));
    spec.spec.height = Math.max(125, Math.min(isGrid ? 160 : Math.max(230, across / 2.8), across * 0.8));
    fitLegend(spec, width - Y_AXIS);
    return spec;
  }

  // On a narrow screen, a grid's panels follow one another, each under its own row's heading.
  function unfold(spec, panels) {
    spec.data.values = spec.data.values.filter((row) => row.guide !== "empty");
    for (const row of spec.data.values) {
      Object.assign(row, { panel: `${row.task}; ${row.band}`, order: row.down * panels + row.across });
    }
    const header = { labelExpr: spec.facet.row.header.labelExpr, labelFontSize: 11, labelBaseline: "top" };
    spec.facet = { field: "panel", type: "nominal", title: null, sort: { op: "min", field: "order" }, header };
    Object.assign(spec, { columns: panels, spacing: 20, resolve: { axis: { x: "independent" } } });
  }

  // A long name wraps, since two may differ only where a cut would fall.
  function fitLegend(spec, width) {
    const longest = Math.max(...spec.data.values.map((row) => (row.series ?? row.kind ?? "").length));
    const line = Math.max(10, Math.floor((width - LEGEND_SYMBOL) / CHARACTER));
    spec.config.legend.columns = Math.max(1, Math.floor(width / (longest * CHARACTER + LEGEND_SYMBOL)));
    const lines = (count) => Array.from({ length: count }, (_, at) => `slice(datum.label, ${at * line}, ${(at + 1) * line})`);
    let label = "datum.label";
    for (let count = 2; (count - 1) * line < longest; count++) {
      label = `length(datum.label) > ${(count - 1) * line} ? [${lines(count)}] : (${label})`;
    }
    for (const { encoding } of spec.spec.layer) {
      for (const channel of [encoding.color, encoding.shape, encoding.strokeDash]) if (channel?.legend) channel.legend.labelExpr = label;
    }
  }

  // A click on the legend fades the other lines.
  function pickable(spec) {
    const layers = spec.spec.layer.filter((layer) => layer.encoding.color?.field === "series");
    for (const { mark, encoding } of layers) {
      encoding.opacity = { condition: { param: "picked", value: mark.opacity ?? 1 }, value: FADED * (mark.opacity ?? 1) };
    }
    if (layers.length) layers.at(-1).params = [{ name: "picked", select: { type: "point", fields: ["series"] }, bind: "legend" }];
    return spec;
  }

  function facts(columns, row) {
    const shown = (field, value) =>
      value == null ? "" : SHARES.has(field) ? `${(100 * value).toFixed(1)}%` : value.toLocaleString("en");
    const panel = [row.task, row.band?.replaceAll("; ", ", ")].filter(Boolean).join(", ");
    return [["Panel", panel], ...columns.map(([field, title]) => [title, shown(field, row[field])])];
  }

  function tabulate(table, { data, usermeta }) {
    const rows = data.values.filter((row) => !row.guide).sort((a, b) => a.down - b.down || a.across - b.across);
    const lines = rows.map((row) => facts(usermeta.columns, row));
    for (const [title] of lines[0]) {
      const heading = Object.assign(document.createElement("th"), { textContent: title, scope: "col" });
      (table.tHead?.rows[0] ?? table.createTHead().insertRow()).append(heading);
    }
    const body = table.createTBody();
    for (const line of lines) {
      const row = body.insertRow();
      for (const [, value] of line) row.insertCell().textContent = value;
    }
  }

  // The nearest mark answers, so that a finger will do. Faded ones do not.
  function readable(figure, drawing, chart) {
    const readout = figure.querySelector(".readout");
    const marks = () =>
      [...drawing.querySelectorAll(".role-mark:is(.mark-symbol, .mark-rect) path")].filter((mark) => (mark.__data__.opacity ?? 1) > FADED);
    let current;
    function read(mark) {
      current?.classList.remove("read");
      (current = mark)?.classList.add("read");
      if (!mark) return void (readout.textContent = "");
      const [[, panel], ...rest] = facts(chart.columns, mark.__data__.datum);
      readout.textContent = [panel, ...rest.filter(([, value]) => value).map((fact) => fact.join(": "))].join("\n");
      const frame = figure.getBoundingClientRect(), box = mark.getBoundingClientRect();
      const left = Math.min(box.left - frame.left - readout.offsetWidth / 2, frame.width - readout.offsetWidth);
      Object.assign(readout.style, { left: `${Math.max(0, left)}px`, top: `${box.bottom - frame.top + 14}px` });
    }
    function point({ clientX: x, clientY: y, target }) {
      let nearest, least = REACH;
      for (const mark of target.closest(".role-legend") ? [] : marks()) {
        const { left, right, top, bottom } = mark.getBoundingClientRect();
        const away = Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
        if (away <= least) [nearest, least] = [mark, away];
      }
      read(nearest);
    }
    drawing.addEventListener("click", point);
    drawing.addEventListener("pointermove", (event) => event.pointerType === "touch" || point(event));
    drawing.addEventListener("pointerleave", (event) => event.pointerType === "touch" || read());
    drawing.addEventListener("blur", () => read());
    drawing.addEventListener("keydown", (event) => {
      if (event.key === "Escape") read();
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      const all = marks();
      read(all[Math.max(0, Math.min(all.length - 1, all.indexOf(current) + STEPS[event.key]))]);
      readout.scrollIntoView({ block: "nearest" });
    });
  }

  // A file is black on white, whatever the page's theme.
  async function save(view, name, kind) {
    const svg = (await view.toSVG()).replace(">", '><rect width="100%" height="100%" fill="white"/>');
    let blob = new Blob([svg], { type: "image/svg+xml" });
    if (kind === "png") {
      const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
      await image.decode();
      const canvas = Object.assign(document.createElement("canvas"), { width: image.width * PNG_SCALE, height: image.height * PNG_SCALE });
      canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
      blob = await new Promise((made) => canvas.toBlob(made));
    }
    const download = `${name.toLowerCase().replace(/[^\w.]+/g, "-").slice(0, 100).replace(/-$/, "")}.${kind}`;
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download }).click();
  }

  function furnish(figure, chart) {
    figure.replaceChildren(document.getElementById("chart-parts").content.cloneNode(true));
    const drawing = figure.querySelector(".drawing"), values = figure.querySelector(".values");
    drawing.setAttribute("aria-label", figure.getAttribute("aria-label"));
    chart.columns = JSON.parse(chart.source).usermeta.columns;
    readable(figure, drawing, chart);
    values.addEventListener("toggle", () => tabulate(values.querySelector("table"), JSON.parse(chart.source)), { once: true });
    for (const button of figure.querySelectorAll("button")) {
      button.addEventListener("click", async () => save((await chart.drawn).view, figure.getAttribute("aria-label"), button.value));
    }
    return drawing;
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
        (chart.drawing ??= furnish(target, chart)).replaceChildren(holder);
        target.querySelector(".readout").textContent = "";
        // `ast` interprets Vega's expressions, since the page forbids eval.
        const options = { actions: false, renderer: "svg", ast: true, tooltip: false };
        return vegaEmbed(holder, pickable(fitted(chart.source, width)), options);
      });
    }
  });
  for (const figure of document.querySelectorAll(".chart")) {
    charts.set(figure, { source: figure.textContent, drawn: Promise.resolve() });
    observer.observe(figure);
  }

  // The history's state outlives a reload. It holds names, since the page may have been written again.
  document.querySelectorAll(".choice").forEach((choice, number) => {
    const select = choice.querySelector("select");
    const show = () => choice.querySelectorAll(".option").forEach((option, place) => (option.hidden = place !== select.selectedIndex));
    const remember = () => history.replaceState({ ...history.state, [number]: select.value }, "");
    select.selectedIndex = Math.max(0, [...select.options].findIndex((option) => option.value === history.state?.[number]));
    show();
    select.addEventListener("change", () => (show(), remember()));
    addEventListener("hashchange", remember);
  });
})();
