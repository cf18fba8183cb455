// The map. It follows dom.js and colours.js in one script. Plotly reads some HTML in its labels, so it
// gets only numbers and colours: the legend and the tooltip are ours.

const MOST_FOUND = 30;
const MOST_IN_LEGEND = 300;
const NEARBY = 6;

const packed = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

const plot = byId("plot");
const everyRow = [...data.ids.keys()];
const titleOf = (row) => data.titles[row] || opening(data.texts[row], 60);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‘’]/g, "'").toLowerCase();
const findable = everyRow.map((row) => folded(`${titleOf(row)}\n${data.ids[row]}`));
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
const type = document.createElement("canvas").getContext("webgl") ? "scattergl" : "scatter";
const size = Math.max(3, Math.min(14, 130 / Math.sqrt(everyRow.length)));

const state = { column: null, colours: null, only: new Set(), found: null, chosen: null };

const wholeAxis = () => ({ visible: false, range: [-1.1, 1.1] });
const layout = {
  xaxis: wholeAxis(),
  yaxis: { ...wholeAxis(), scaleanchor: "x" },
  margin: { l: 0, r: 0, t: 0, b: 0 },
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  dragmode: "pan",
  hovermode: "closest",
  showlegend: false,
};
// Plotly's own bar has a button that uploads the chart.
const config = { displayModeBar: false, showTips: false, scrollZoom: true, responsive: true, doubleClick: false };

function draw() {
  const inGroup = (row) => !state.only.size || state.only.has(state.column.cells[row]);
  const lit = (state.found ?? everyRow).filter(inGroup);
  const trace = (rows, marker, hoverinfo = "none") => {
    const [x, y] = [data.x, data.y].map((axis) => rows.map((row) => axis[row]));
    return { type, mode: "markers", x, y, customdata: rows, marker, hoverinfo };
  };
  const color = state.colours ? lit.map((row) => state.colours[row]) : themed("--accent");
  const narrowed = lit.length < everyRow.length;
  const ring = { size: size + 13, color: "rgba(0,0,0,0)", line: { color: themed("--ink"), width: 2 } };
  const traces = [
    trace(narrowed ? everyRow : [], { size, color: themed("--rule") }),
    trace(lit, { size: narrowed && lit.length < 500 ? Math.max(size, 9) : size, color, opacity: 0.88 }),
    trace(state.chosen === null ? [] : [state.chosen], ring, "skip"),
  ];
  return Plotly.react(plot, traces, layout, config);
}

function look(factor, centre = []) {
  const moved = (axis, at) => {
    const [low, high] = plot.layout[axis].range;
    const [middle, half] = [centre[at] ?? (low + high) / 2, ((high - low) / 2) * factor];
    return [middle - half, middle + half];
  };
  Plotly.relayout(plot, { "xaxis.range": moved("xaxis", 0), "yaxis.range": moved("yaxis", 1) });
}

function storyLink(row) {
  async function follow() {
    await read(row);
    const within = (value, { range }) => range[0] < value && value < range[1];
    const point = [data.x[row], data.y[row]];
    if (!within(point[0], plot.layout.xaxis) || !within(point[1], plot.layout.yaxis)) look(1, point);
    byId("reader").focus();
  }
  return element("li", { dir: "auto" }, plainButton(follow, titleOf(row)));
}

function read(row) {
  const distances = everyRow.map((other) => Math.hypot(data.x[other] - data.x[row], data.y[other] - data.y[row]));
  const nearby = everyRow.filter((other) => other !== row).sort((a, b) => distances[a] - distances[b]);
  const cells = data.columns.map(({ name, cells }) => [name, cells[row]]).filter(([, cell]) => cell !== titleOf(row));
  const parts = [
    element("h2", { dir: "auto" }, titleOf(row)),
    facts([["id", data.ids[row]], ...cells]),
    // Only storykin's own page frames the map with this mark.
    location.hash === "#framed" &&
      plainButton(() => parent.postMessage({ kinOf: data.ids[row] }, location.origin), "Find its kin"),
    element("p", { className: "prose", dir: "auto" }, unwrapped(data.texts[row])),
    data.abridged.includes(row) &&
      element("p", { className: "soft" }, "The middle is left out here, to keep the file small. Its place on the map comes from all of it."),
    nearby.length && element("h3", { className: "label" }, "Nearby on the map"),
    element("ul", {}, ...nearby.slice(0, NEARBY).map(storyLink)),
  ];
  byId("reader").replaceChildren(...parts.filter(Boolean));
  byId("reader").scrollTop = 0;
  state.chosen = row;
  return draw();
}

function find() {
  const words = folded(byId("find").value).split(/\s+/).filter(Boolean);
  const found = words.length ? everyRow.filter((row) => words.every((word) => findable[row].includes(word))) : null;
  const more = found?.length > MOST_FOUND ? `; the first ${MOST_FOUND}:` : "";
  byId("found-count").textContent = found ? counted(found.length, "story", "stories") + more : "";
  byId("found").replaceChildren(...(found ?? []).slice(0, MOST_FOUND).map(storyLink));
  state.found = found;
  draw();
}

function legendEntry({ value, count, colour }) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  function toggle() {
    if (!state.only.delete(value)) state.only.add(value);
    button.ariaPressed = state.only.has(value);
    draw();
  }
  const name = element("span", { dir: "auto" }, value ? opening(value, 60) : "(no value)");
  const button = plainButton(toggle, swatch, name, element("span", { className: "soft" }, String(count)));
  button.ariaPressed = false;
  return element("li", {}, button);
}

function colourBy(column) {
  const { colours = null, groups = [], range } = column ? colouring(column) : {};
  const entries = groups.slice(0, MOST_IN_LEGEND).map(legendEntry);
  if (groups.length > MOST_IN_LEGEND) {
    const rest = counted(groups.length - MOST_IN_LEGEND, "rarer value", "rarer values");
    entries.push(element("li", { className: "soft" }, `and ${rest}`));
  }
  if (range) {
    const ramp = element("li", { className: "ramp" });
    ramp.style.background = `linear-gradient(to right, ${RAMP})`;
    entries.push(ramp, element("li", { className: "ends" }, ...range.map((end) => element("span", {}, end))));
  }
  const blanks = column?.cells.filter((cell) => !cell).length;
  if (blanks) entries.push(legendEntry({ value: "", count: blanks, colour: NO_VALUE }));
  byId("legend").replaceChildren(...entries);
  Object.assign(state, { column, colours, only: new Set() });
  return draw();
}

function showTip({ points: [{ customdata: row }], event }) {
  const [tip, box] = [byId("tip"), plot.getBoundingClientRect()];
  const lines = new Set([titleOf(row), state.column?.cells[row]].filter(Boolean));
  tip.textContent = [...lines].map((line) => opening(line, 100)).join("\n");
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.min(event.clientX - box.left + 14, box.width - tip.offsetWidth - 4)}px`;
  tip.style.top = `${Math.min(event.clientY - box.top + 14, box.height - tip.offsetHeight - 4)}px`;
}

const sampled = data.total > everyRow.length ? `, a random sample of ${data.total.toLocaleString("en")}` : "";
document.title = byId("title").textContent = data.title;
byId("about").textContent =
  `${counted(everyRow.length, "story", "stories")}${sampled}. Drawn by storykin with the model ${data.model}.`;

const first = data.columns.find(({ name }) => name === data.color) ?? likeliestColumn(data.columns);
byId("colour").append(
  new Option("Nothing", -1),
  ...data.columns.map((column, at) => new Option(column.name, at, false, column === first)),
);
await colourBy(first);

plot.on("plotly_click", ({ points }) => read(points[0].customdata));
plot.on("plotly_hover", showTip);
plot.on("plotly_unhover", () => (byId("tip").hidden = true));
byId("colour").onchange = ({ target }) => colourBy(data.columns[target.value]);
byId("find").oninput = find;
byId("find").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("found").querySelector("button")?.click();
};
const chosenPoint = () => [data.x[state.chosen], data.y[state.chosen]];
byId("zoom-in").onclick = () => look(0.5, chosenPoint());
byId("zoom-out").onclick = () => look(2);
byId("zoom-all").onclick = () =>
  Plotly.relayout(plot, { "xaxis.range": wholeAxis().range, "yaxis.range": wholeAxis().range });
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
document.body.dataset.ready = "";
