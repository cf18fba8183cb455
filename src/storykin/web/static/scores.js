// Scores, as a figure with a bar for each aspect.

import { element } from "./dom.js";

const aspectName = (aspect) => aspect[0].toUpperCase() + aspect.slice(1);

export const figure = (score) => (Math.round(score * 100) / 100).toFixed(2).replace("-", "−");

export function gauge(tag, aspect, control, value) {
  const row = element(tag, { className: "gauge" }, element("span", {}, aspectName(aspect)), control, value);
  row.dataset.aspect = aspect;
  return row;
}

export function scores({ score, aspects, overlap }, remark) {
  const bars = Object.entries(aspects).map(([aspect, value]) => {
    const bar = element("span", { className: "bar" });
    bar.style.setProperty("--share", `${Math.max(value, 0) * 100}%`);
    return gauge("div", aspect, bar, element("span", {}, figure(value)));
  });
  return element(
    "div",
    { className: "scores" },
    element("p", { className: "lead" }, element("strong", {}, figure(score)), element("span", { className: "soft" }, remark)),
    ...bars,
    overlap !== undefined && element("p", { className: "wording soft" }, `${Math.round(overlap * 100)}% of the wording is shared`),
  );
}
