import { get } from "./api.js";
import { byId, html, show } from "./dom.js";
import { plural, visible } from "./format.js";
import { drawGraph } from "./graph.js";
import { History } from "./history.js";
import { showOverview, toned } from "./overview.js";
import { openStores } from "./stores.js";

const pollEvery = 1000;

const history = new History();
let graph;

function showState(phase, problems) {
  byId("phase").className = toned(phase).className;
  show("phase", phase);
  show("problems", problems.map((problem) => html("p", {}, visible(problem))));
}

async function refresh() {
  if (!graph) {
    graph = drawGraph(await get("v1/topology"));
    byId("graph").replaceChildren(graph.element);
  }
  const status = await get("v1/status");
  history.add(status);
  document.title = `${status.application} · Millrace`;
  show("application", status.application);
  show("runtime", status.runtime === "kafka" ? `on Kafka, ${plural(status.instances.length, "instance")}` : "embedded");
  showState(status.instances.find((i) => i.self).phase, status.problems ?? []);
  showOverview(status, history);
  graph.update(status, history);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    graph = undefined; // It may come back with another topology.
    showState("unreachable", [`What is shown is old, because the status cannot be read: ${error.message}`]);
  }
  setTimeout(poll, pollEvery);
}

function route() {
  const page = location.hash === "#stores" ? "stores" : "overview";
  for (const link of document.querySelectorAll("nav a")) {
    const current = link.hash === `#${page}`;
    link.ariaCurrent = current ? "page" : null;
    byId(link.hash.slice(1)).hidden = !current;
  }
  scrollTo(0, 0);
  if (page === "stores") openStores();
}

addEventListener("hashchange", route);
route();
poll();
