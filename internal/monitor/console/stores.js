// The store browser. Keys go as parameters, because a browser tidies "." and ".."
// out of a path.

import { get } from "./api.js";
import { badge, byId, html, note, table } from "./dom.js";
import { clip, plural, time, visible } from "./format.js";
import { timeline } from "./timeline.js";

const pageRows = 50;
const timelineRows = 200;
const mostFields = 50;
const shownLetters = 4000;

const timed = { versioned: "versions", window: "windows" };

let store;

const data = (text) => html("div", { class: "data" }, visible(clip(text, shownLetters)));

const keyOf = (row) => (typeof row.key === "string" && row.key !== "" ? row.key : JSON.stringify(row.key));

const valueOf = (row) => (row.deleted ? "(deleted)" : row.error ?? JSON.stringify(row.value));

// numbersIn returns a value if it is a number, or else its fields that are.
const numbersIn = (value) =>
  new Map(Object.entries(typeof value === "object" ? value ?? {} : { value }).filter(([, field]) => typeof field === "number"));

const read = (view, parameters) => get(`v1/stores/${encodeURIComponent(store.name)}/${view}?${parameters}`, { userData: true });

// fill puts what load gives into an element, unless it has been asked again since.
async function fill(id, load) {
  const element = byId(id);
  const turn = (element.turn = Symbol());
  const content = await load().catch((error) => [note(visible(error.message))]);
  if (element.turn === turn) element.replaceChildren(...content.flat().filter(Boolean));
}

export function openStores() {
  byId("lookup").onsubmit = (event) => {
    event.preventDefault();
    if (store) lookUp(encodeURIComponent(byId("key").value));
  };
  byId("scan").onclick = () => store && scan(byId("key").value);
  if (store) return;
  fill("store-list", async () => {
    const { stores } = await get("v1/stores");
    const buttons = stores.map((s, i) => html("button", { click: () => choose(s, buttons[i]) },
      s.name, html("span", { class: "muted" }, `${s.kind} · ${s.keyType} keys`)));
    buttons[0]?.click();
    return [html("h2", {}, "Stores"), stores.length ? buttons : note("The topology has named no store.")];
  });
}

function choose(chosen, button) {
  store = chosen;
  for (const other of byId("store-list").children) other.ariaCurrent = null;
  button.ariaCurrent = "true";
  byId("key").value = "";
  byId("history").hidden = true;
  scan("");
}

function rowTable(rows, keyCell) {
  const columns = [
    ["Key", keyCell],
    ["Entry", (row) => row.entry !== undefined && data(JSON.stringify(row.entry))],
    [store.kind === "key-value" ? "Time" : "From", (row) => (row.timestamp ?? row.start) && time(row.timestamp ?? row.start)],
    ["Until", (row) => (row.validTo ?? row.end) && time(row.validTo ?? row.end)],
    ["Value", (row) => data(valueOf(row))],
  ].filter(([, cell]) => cell && rows.some(cell));
  return table(columns.map(([heading]) => heading), rows.map((row) => columns.map(([, cell]) => cell(row))));
}

const keyLink = (row) => html("button", { class: "link", click: () => lookUp(row.keyPath) }, data(keyOf(row)));

function scan(start, cursor = "") {
  const parameters = new URLSearchParams({ limit: pageRows, cursor });
  if (start) parameters.set(store.keyType === "string" ? "prefix" : "from", start);
  fill("rows", async () => {
    const page = await read("keys", parameters);
    if (!page.rows.length) return [note("No rows.")];
    const next = page.next && html("button", { class: "plain", click: () => scan(start, page.next) }, "Next page");
    return [rowTable(page.rows, keyLink), next];
  });
}

function lookUp(keyPath) {
  const view = timed[store.kind];
  const paging = store.kind === "key-value" ? "" : `&limit=${timelineRows}${view ? "&reverse=true" : ""}`;
  byId("history").hidden = false;
  fill("history", async () => {
    const { rows, next } = await read(view ?? "keys", `key=${keyPath}${paging}`);
    if (!rows.length) return [note("The store has no value for that key.")];
    const details = rowTable(rows);
    const pick = (i) => {
      [...details.tBodies[0].rows].forEach((tr, j) => tr.classList.toggle("chosen", i === j));
      details.tBodies[0].rows[i].scrollIntoView({ block: "nearest" });
    };
    const periods = rows.map((row) => ({
      from: Date.parse(row.validFrom ?? row.start), to: Date.parse(row.validTo ?? row.end), label: visible(clip(valueOf(row), 200)),
      numbers: numbersIn(row.value),
    }));
    const drawable = view && periods.every((p) => Number.isFinite(p.from));
    const fields = [...new Set(periods.flatMap((p) => [...p.numbers.keys()]))].slice(0, mostFields);
    const drawing = html("div");
    const draw = (field) => drawing.replaceChildren(timeline(periods, field, pick));
    if (drawable) draw(fields[0]);
    const chooser = html("select", { "aria-label": "The number to draw", change: () => draw(fields[chooser.selectedIndex]) },
      fields.map((field) => html("option", {}, visible(field))));
    const what = plural(rows.length, view?.slice(0, -1) ?? "row");
    return [
      html("div", { class: "subject" }, data(keyOf(rows[0])), badge(next ? `the ${view ? "last" : "first"} ${what}` : what),
        drawable && fields.length > 1 && chooser),
      drawing,
      html("div", { class: "scrolls" }, details),
    ];
  });
}
