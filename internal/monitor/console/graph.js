// The topology. It is drawn once and then only relabelled, so its motion is smooth.

import { svg } from "./dom.js";
import { clip, count, instant, plural, rate, short } from "./format.js";
import { gap, layOut } from "./layout.js";

export function drawGraph(topology) {
  const { stages, nodes, edges, width, height } = layOut(topology);
  const element = svg("svg", { viewBox: `-2 -2 ${width + 4} ${height + 4}`, role: "img", "aria-label": topology.text },
    stages.map(drawStage), edges.map((e) => drawEdge(e, stages)), nodes.map(drawNode));
  Object.assign(element.style, { minWidth: `${width * 0.75}px`, maxWidth: `${width * 1.15}px` });

  function update(status, history) {
    if (!status.stages) return;
    const { roots, path } = blockers(nodes, status.waits ?? []);
    for (const stage of stages) {
      const read = history.rate(`in ${stage.id}`);
      const written = stage.nodes.some((n) => n.writes) ? ` · out ${rate(history.rate(`out ${stage.id}`))}` : "";
      stage.facts.textContent = `${plural(status.stages[stage.id].tasks, "task")} · in ${rate(read)}${written}`;
      stage.busy = read > 0;
    }
    for (const n of nodes) relabel(n, status.stages[n.stage].operators[n.index], history, roots.get(n));
    for (const e of edges) {
      e.line.classList.toggle("holds", path.has(e.from) && path.has(e.to));
      e.line.classList.toggle("flows", stages[e.from.stage].busy && stages[e.to.stage].busy);
    }
  }
  return { element, update };
}

function drawStage(stage) {
  stage.facts = svg("text", { x: stage.x + stage.width - 16, y: stage.y + 22, class: "facts end" });
  return svg("g", { class: "stage" },
    svg("title", {}, stage.title),
    svg("rect", { x: stage.x, y: stage.y, width: stage.width, height: stage.height, rx: 12 }),
    svg("text", { x: stage.x + 16, y: stage.y + 22, class: "heading" }, `Stage ${stage.id}`),
    stage.facts);
}

function drawEdge(edge, stages) {
  const { from, to } = edge;
  const start = from.x + from.width;
  const [left, right] = from.stage === to.stage ? [start, start + gap.x] : [stages[to.stage].x - gap.stageX, stages[to.stage].x];
  const middle = (left + right) / 2;
  const d = `M${start} ${from.y}H${left}C${middle} ${from.y} ${middle} ${to.y} ${right} ${to.y}H${to.x}`;
  return (edge.line = svg("path", { d, class: edge.shuffled ? "edge shuffle" : "edge" }));
}

function drawNode(n) {
  const role = n.reads ? "source" : n.writes ? "sink" : n.stores ? "stateful" : n.plain ? "plain" : "named";
  const text = (x, y, style, content) => svg("text", { x, y, class: style }, content);
  const about = [`${n.kind} at ${n.site}`, ...(n.stores ?? []).map((store) => `store ${store}`), ...(n.notes ?? [])];
  n.rate = text(n.width - 10, 35, "rate end");
  n.watermark = text(12, 52, "facts");
  n.flag = svg("g", { class: "flag" }, svg("rect", { y: -10, height: 17, rx: 8.5 }), text(0, 2, "middle"));
  n.box = svg("g", { class: `node ${role}`, transform: `translate(${n.x} ${n.y - n.height / 2})` },
    svg("title", {}, [n.reads || n.writes || n.name, ...about].filter(Boolean).join("\n")),
    svg("rect", { width: n.width, height: n.height, rx: n.plain ? 13 : 8 }),
    n.plain ? text(n.width / 2, 17, "facts middle", n.kind) : [
      text(12, 18, "kind", clip(n.kind, 22)),
      text(12, 35, "name", clip(n.reads || n.writes || n.name || n.stores[0], n.writes ? 11 : 14)),
      !n.writes && [n.rate, n.watermark],
    ],
    n.flag);
  return n.box;
}

function relabel(n, op, history, wait) {
  const measured = n.reads ? `topic ${n.reads}` : n.inputs?.some((e) => e.shuffled) && `received ${n.stage} ${n.index}`;
  n.rate.textContent = measured ? rate(history.rate(measured)) : "";
  n.watermark.textContent = instant(op.output);
  n.box.classList.toggle("holds", Boolean(wait));
  n.box.classList.toggle("stalled", Boolean(wait?.stalled));

  const words = wait ? "holds time back" : op.late ? `${op.late < 1e4 ? count(op.late) : short(op.late)} late` : "";
  const [pill, label] = n.flag.children;
  const width = words && 14 + 5.6 * words.length;
  pill.setAttribute("x", n.width - 6 - width);
  pill.setAttribute("width", width || 0);
  label.setAttribute("x", n.width - 6 - width / 2);
  label.textContent = words;
}

// blockers finds the operator at the root of each wait, and those between the two.
function blockers(nodes, waits) {
  const reach = (from, way) => {
    const found = new Set(from);
    for (const n of found) n[way].forEach((next) => found.add(next));
    return found;
  };
  const label = (n) => (n.name ? `${n.kind} ${JSON.stringify(n.name)} (${n.site})` : `${n.kind} (${n.site})`);
  const roots = new Map();
  const path = new Set();
  for (const wait of waits) {
    const { kind, topic, operator, stage } = wait.root;
    const root = nodes.find((n) => n.stage === stage &&
      (kind === "hold" ? label(n) === operator : topic && topic === (kind === "sink" ? n.writes : n.reads)));
    if (!root) continue;
    if (!roots.has(root)) roots.set(root, wait);
    const waiting = reach(nodes.filter((n) => n.stage === wait.stage && n.waits), "from");
    for (const n of reach([root], "to")) if (waiting.has(n)) path.add(n);
  }
  return { roots, path };
}
