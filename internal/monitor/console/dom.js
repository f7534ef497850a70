// Every element is made here, and a string only ever becomes a text node.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// show leaves an unchanged part alone, so that its selection and tooltip last.
export function show(id, ...children) {
  const old = byId(id);
  const next = fill(old.cloneNode(false), {}, children);
  if (!old.isEqualNode(next)) old.replaceChildren(...next.childNodes);
}

export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);

export const note = (...text) => html("p", { class: "note" }, text);

// table aligns to the right each column whose heading starts with ">".
export function table(headings, rows) {
  const side = (i) => ({ class: headings[i].startsWith(">") ? "number" : null });
  return html("table", {},
    html("thead", {}, html("tr", {}, headings.map((h, i) => html("th", side(i), h.replace(/^>/, ""))))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell, i) => html("td", side(i), cell))))));
}
