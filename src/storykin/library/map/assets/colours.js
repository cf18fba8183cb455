// How a column's values become colours. A colouring has a colour for each story, and a legend.

const PALETTE = [
  "#c4553b", "#2f8f89", "#d9a12b", "#8a68b8", "#4585cc", "#6fa03c",
  "#d06a9f", "#96683f", "#55bcd4", "#e8833a", "#5a5fd0", "#a5a84a",
];
const RAMP = ["#5b4ba8", "#3f7fbf", "#2fa392", "#8fb63f", "#e5a623"];
const NO_VALUE = "#9a948a";

// Steps of the golden angle keep hues apart, however many there are.
const nthColour = (n) => PALETTE[n] ?? `hsl(${Math.round(n * 137.508) % 360}, 55%, ${[42, 62, 52][n % 3]}%)`;

function colouring(column) {
  const counts = new Map();
  for (const cell of column.cells) if (cell) counts.set(cell, (counts.get(cell) ?? 0) + 1);
  const { colourOf, ...legend } =
    column.type === "number" && counts.size > PALETTE.length / 2 ? gradient(counts) : categories(counts);
  return { colours: column.cells.map((cell) => (cell ? colourOf(cell) : NO_VALUE)), ...legend };
}

function categories(counts) {
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const values = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a) || byName(a, b));
  const colours = new Map(values.map((value, n) => [value, nthColour(n)]));
  return {
    colourOf: (cell) => colours.get(cell),
    groups: values.map((value) => ({ value, count: counts.get(value), colour: colours.get(value) })),
  };
}

function gradient(counts) {
  const values = [...counts.keys()].sort((a, b) => a - b);
  const [low, high] = [values[0], values.at(-1)];
  const channel = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
  function colourOf(cell) {
    const place = ((cell - low) / (high - low || 1)) * (RAMP.length - 1);
    const step = Math.min(Math.floor(place), RAMP.length - 2);
    const mixed = (at) => channel(RAMP[step], at) * (step + 1 - place) + channel(RAMP[step + 1], at) * (place - step);
    return `rgb(${[1, 3, 5].map((at) => Math.round(mixed(at)))})`;
  }
  return { colourOf, groups: [], range: [low, high] };
}

// The column that best sorts the stories into kinds: well filled, with neither one value nor one for each.
function likeliestColumn(columns) {
  const sorts = ({ type, cells }) => {
    const filled = cells.filter(Boolean);
    const kinds = new Set(filled).size;
    return type !== "number" && kinds > 1 && kinds <= filled.length / 2 && filled.length > cells.length / 2;
  };
  return columns.find(sorts);
}
