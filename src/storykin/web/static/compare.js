// The compare view: which of two stories is closer to an anchor.

import { Pane } from "./api.js";
import { byId, element, plainButton } from "./dom.js";
import { explain } from "./explain.js";
import { scores } from "./scores.js";

const form = byId("compare-form");
const pane = new Pane(byId("verdict"), byId("compare-status"));

export function startCompare() {
  // A verdict must not stay beside stories that it was not about.
  form.oninput = () => pane.clear();
  form.onsubmit = (event) => {
    event.preventDefault();
    const texts = Object.fromEntries(new FormData(form));
    pane.ask("compare", texts, (answer) => verdict(answer, texts));
  };
}

function verdict(answer, texts) {
  const closer = answer.decided_by === "tie" ? null : answer.text_a_is_closer ? "A" : "B";
  const margin = Math.abs(answer.margin).toPrecision(2);
  const summary = element(
    "div",
    {},
    element("h3", {}, closer ? `Story ${closer} is closer` : "A tie"),
    element("p", { className: "soft" }, closer ? `by a margin of ${margin}.` : "The two are equally close."),
  );
  const sides = [["A", answer.score_a, texts.text_a], ["B", answer.score_b, texts.text_b]];
  const cards = sides.map(([letter, score, text], at) => {
    const aspects = Object.fromEntries(Object.entries(answer.aspects).map(([aspect, both]) => [aspect, both[at]]));
    return element(
      "div",
      { className: letter === closer ? "side closer" : "side" },
      scores({ score, aspects }, `story ${letter} with the anchor`),
      plainButton(() => explain({ text: texts.anchor_text }, { text }, ["The anchor", `Story ${letter}`]), "Side by side"),
    );
  });
  return [summary, ...cards];
}
