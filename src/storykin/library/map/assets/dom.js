// What the map and the web page share. Strings become text nodes, so no story can act as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const plainButton = (onclick, ...children) =>
  element("button", { type: "button", className: "plain", onclick }, ...children);

export const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const opening = (text, length) =>
  text.length <= length ? text : `${text.slice(0, length).replace(/\s+\S*$|[\ud800-\udbff]$/, "")}…`;

// Joins the lines of hard-wrapped text, and keeps its paragraphs.
export const unwrapped = (text) => text.replace(/(?<=[^\n]{55})\n(?!\s)/g, " ");

export function facts(entries, length = Infinity) {
  const fact = ([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, opening(value, length)));
  return element("dl", { className: "facts" }, ...entries.filter(([, value]) => value).map(fact));
}
