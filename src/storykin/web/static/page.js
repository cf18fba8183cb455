// The page's three views, and the way between them.

import { call, say } from "./api.js";
import { startCompare } from "./compare.js";
import { byId, counted, element } from "./dom.js";
import { findKin, startSearch } from "./search.js";

const links = [...document.querySelectorAll("nav a")];
const report = (error) => say(byId("about"), error.message, true);
let map;

function showView() {
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    byId(`${link.hash.slice(1)}-view`).hidden = link !== current;
  }
  if (current.hash === "#map" && !map) {
    map = element("iframe", { src: "/map#framed", title: "The map", onload: () => (byId("map-status").hidden = true) });
    byId("map-view").append(map);
  }
}

async function followMap({ source, data }) {
  if (!map || source !== map.contentWindow) return;
  const story = await call(`story?${new URLSearchParams({ id: data.kinOf })}`);
  location.hash = "#search";
  showView();
  findKin(story);
}

addEventListener("hashchange", showView);
addEventListener("message", (event) => followMap(event).catch(report));
addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) target.form.requestSubmit();
});
showView();
startCompare();
call("library").then((library) => {
  document.title = `${library.name} · storykin`;
  say(byId("about"), `${library.name} · ${counted(library.stories, "story", "stories")} · model ${library.model}`);
  startSearch(library);
}, report);
