// The sliders and the filters of a search.

import { byId, element, plainButton } from "./dom.js";
import { figure, gauge } from "./scores.js";

const MIXES = {
  "Same plot, other ending": { theme: 1, action: 1, outcome: -1 },
  "Same theme": { theme: 1 },
};
const ORDERED = { "=": "is", "!=": "is not", ">": "is over", ">=": "is at least", "<": "is under", "<=": "is at most" };
const WORDED = { contains: "contains", "not contains": "lacks", "=": "is", "!=": "is not" };
const BLANK = { "is null": "is blank", "is not null": "is filled" };

// Returns a function that gives the weights: none while the sliders stand where the model has them.
export function addSliders(shares, onchange) {
  const aspects = Object.keys(shares);
  const largest = Math.max(...Object.values(shares));
  const usual = Object.fromEntries(aspects.map((aspect) => [aspect, shares[aspect] / largest]));
  let weights = usual;
  const sliders = aspects.map((aspect) => {
    const input = element("input", { type: "range", min: -1, max: 1, step: 0.05 });
    input.setAttribute("list", "zero");
    input.oninput = () => choose({ ...weights, [aspect]: input.valueAsNumber });
    const value = element("span", { ariaHidden: true });
    byId("sliders").append(gauge("label", aspect, input, value));
    return { aspect, input, value };
  });
  function show() {
    for (const { aspect, input, value } of sliders) {
      input.value = weights[aspect] ?? 0;
      value.textContent = figure(weights[aspect] ?? 0);
    }
  }
  function choose(chosen) {
    weights = { ...Object.fromEntries(aspects.map((aspect) => [aspect, 0])), ...chosen };
    show();
    onchange();
  }
  for (const [name, mix] of Object.entries({ ...MIXES, Reset: usual })) {
    if (Object.keys(mix).every((aspect) => aspect in shares)) {
      byId("mixes").append(element("button", { type: "button", onclick: () => choose(mix) }, name));
    }
  }
  show();
  byId("weighing").hidden = !aspects.length;
  return () => (aspects.every((aspect) => weights[aspect] === usual[aspect]) ? null : weights);
}

// Returns a function that gives the finished filters. A value is sent as data, never inside an expression.
export function addFilters(columns, onchange) {
  const types = new Map([...Object.entries(columns), ["id", "text"], ["text", "text"]]);
  const filters = new Set();
  byId("add-filter").onclick = () => {
    const column = element("select", { ariaLabel: "Column" }, ...[...types.keys()].map((name) => new Option(name, name)));
    const operator = element("select", { ariaLabel: "Condition" });
    const value = element("input", { ariaLabel: "Value" });
    const filter = { column, operator, value };
    function offerOperators() {
      const offered = { ...(types.get(column.value) === "number" ? ORDERED : { ...WORDED, ...ORDERED }), ...BLANK };
      operator.replaceChildren(...Object.entries(offered).map(([sign, words]) => new Option(words, sign)));
    }
    function remove() {
      filters.delete(filter);
      row.remove();
      byId("add-filter").focus();
      onchange();
    }
    const row = element("li", {}, column, operator, value, plainButton(remove, "×"));
    row.lastChild.ariaLabel = "Remove this filter";
    row.oninput = ({ target }) => {
      if (target === column) offerOperators();
      value.disabled = operator.value in BLANK;
      onchange();
    };
    offerOperators();
    filters.add(filter);
    byId("filters").append(row);
    column.focus();
  };
  return () =>
    [...filters]
      .filter(({ value }) => value.disabled || value.value.trim())
      .map(({ column, operator, value }) => ({ column: column.value, operator: operator.value, value: value.value }));
}
