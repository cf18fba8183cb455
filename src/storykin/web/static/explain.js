// Two stories side by side, with the passages that correspond on one line.

import { Pane, say } from "./api.js";
import { byId, counted, element } from "./dom.js";
import { figure, scores } from "./scores.js";

const dialog = byId("explanation");
const pane = new Pane(byId("explained"), byId("explain-status"));

// `a` and `b` each hold a text or an id. `names` head the stories that have no title.
export function explain(a, b, names) {
  pane.clear();
  dialog.showModal();
  pane.ask("explain", { a, b }, (answer) => {
    const { length } = answer.pairs;
    say(pane.status, length ? `${counted(length, "passage corresponds", "passages correspond")}, in order` : "No passages correspond");
    return [scores(answer, "alike, with the model's own weights"), table(answer, names)];
  });
}

function table({ a, b, pairs }, names) {
  const rows = [];
  function addRow(className, left, link, right) {
    const cell = (passages) => element("td", { className: "prose", dir: "auto" }, passages.join(" "));
    if (!left.length && !right.length) return;
    rows.push(element("tr", { className }, cell(left), element("td", { className: "link" }, link), cell(right)));
  }
  let last = { a: -1, b: -1 };
  for (const pair of pairs) {
    addRow("unpaired", a.passages.slice(last.a + 1, pair.a), "", b.passages.slice(last.b + 1, pair.b));
    addRow("paired", [a.passages[pair.a]], figure(pair.score), [b.passages[pair.b]]);
    last = pair;
  }
  addRow("unpaired", a.passages.slice(last.a + 1), "", b.passages.slice(last.b + 1));

  const [left, right] = [a, b].map((side, at) => element("th", { dir: "auto" }, side.title ?? side.id ?? names[at]));
  const head = element("tr", {}, left, element("th", { className: "link", ariaLabel: "Score" }), right);
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}
