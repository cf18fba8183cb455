// The search view. With no story to look for, it lists the library.

import { Pane, say } from "./api.js";
import { addFilters, addSliders } from "./controls.js";
import { byId, counted, element, facts, opening, plainButton, unwrapped } from "./dom.js";
import { explain } from "./explain.js";
import { scores } from "./scores.js";

const PAGE = 10;
const MOST_HITS = 1000;
const EXCERPT = 340;
const PAUSE_MS = 150;

const pane = new Pane(byId("hits"), byId("search-status"));
const box = byId("query");
const usualNote = byId("query-note").textContent;

let weights, filters, pause;
let shown = PAGE;
// The stored story whose text is in the box, until the text is edited.
let stored = null;

export function startSearch(library) {
  function soon() {
    clearTimeout(pause);
    pause = setTimeout(search, PAUSE_MS);
  }
  weights = addSliders(library.weights, soon);
  filters = addFilters(library.columns, soon);
  byId("search-form").onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  box.oninput = () => {
    stored = null;
    byId("query-note").textContent = usualNote;
    if (!box.value) search();
  };
  byId("more").onclick = async () => {
    const next = shown;
    await search(Math.min(shown * 2, MOST_HITS));
    pane.content.children[next]?.querySelector("button").focus();
  };
  search();
}

export function findKin(story) {
  stored = story;
  box.value = unwrapped(story.text);
  byId("query-note").textContent = opening(story.title ?? story.id, 32);
  scrollTo(0, 0);
  byId("results-heading").focus();
  search();
}

function search(count = PAGE) {
  clearTimeout(pause);
  shown = count;
  byId("more").hidden = true;
  const query = stored ? { id: stored.id } : box.value.trim() && { text: box.value };
  const where = filters();
  byId("results-heading").textContent = query ? "Its kin" : "In the library";
  function list(stories, summary, hasMore) {
    say(pane.status, stories.length ? summary : where.length ? "No story passes the filters." : "There is no other story.");
    byId("more").hidden = !hasMore || count === MOST_HITS;
    return stories.map((story) => card(story, query));
  }
  if (!query) {
    return pane.ask("stories", { where, limit: count }, ({ stories, total }) =>
      list(stories, `${counted(total, "story", "stories")}. Paste your own, or start from one of these.`, total > count),
    );
  }
  return pane.ask("search", { ...query, where, weights: weights(), k: count }, (hits) =>
    list(hits, `${counted(hits.length, "story", "stories")}, the closest first`, hits.length === count),
  );
}

function card(story, query) {
  const excerpt = opening(story.text, EXCERPT).replace(/\s+/g, " ");
  const text = element("p", { className: "prose", dir: "auto" }, excerpt);
  function unfold({ target }) {
    const whole = target.textContent === "Read it all";
    text.textContent = whole ? unwrapped(story.text) : excerpt;
    target.textContent = whole ? "Show less" : "Read it all";
  }
  const cells = Object.entries(story.fields)
    .filter(([, value]) => value !== null && value !== story.title)
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  const actions = element(
    "div",
    { className: "row" },
    query && plainButton(() => explain(query, { id: story.id }, ["Your story"]), "Side by side"),
    plainButton(() => findKin(story), "Its kin"),
    story.text.length > EXCERPT && plainButton(unfold, "Read it all"),
  );
  const title = story.title ?? story.id;
  const heading = element("h3", { dir: "auto" }, opening(title, 200));
  const about = facts([["id", story.title && story.id], ...cells], 60);
  return element(
    "li",
    {},
    element("article", { ariaLabel: opening(title, 80) }, heading, about, text, actions),
    query && scores(story, `percentile ${Math.floor(story.percentile * 10) / 10}`),
  );
}
