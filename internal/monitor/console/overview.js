import { checkpointChart, latenessChart, throughputChart } from "./charts.js";
import { badge, html, note, show, table } from "./dom.js";
import { bytes, count, duration, instant, plural, rate, sum, visible } from "./format.js";

// A table shows at most this many rows; the rest are in v1/status.
const mostRows = 200;

const tones = {
  running: "good", active: "good", reading: "good", finished: "", restoring: "warn", starting: "warn", quiet: "warn",
  paused: "warn", stopped: "bad", unknown: "bad", unassigned: "bad", unreachable: "bad", stalled: "bad",
};

export const toned = (word) => badge(word, tones[word]);

export function showOverview(status, history) {
  show("tiles", tiles(status, history));
  show("waits", [...Map.groupBy(status.waits ?? [], (w) => w.because.at(-1))].map(explain));
  show("throughput", throughputChart(history));
  show("lateness", latenessChart(status));
  show("checkpoints", checkpointChart(history.checkpoints));
  show("inputs", inputs(status, history));
  show("instances", instances(status));
  show("tasks", tasks(status));
}

function tiles(status, history) {
  const tile = (title, value, detail) =>
    html("section", {}, html("h2", {}, title), html("strong", {}, value), html("span", { class: "muted" }, detail));
  const { read, written, late, failed } = status.counts;
  const stages = status.stages ?? [];
  const waiting = (status.waits ?? []).map((w) => stages[w.stage]);
  const [slowest] = (waiting.length ? waiting : stages).filter((s) => s.output.time)
    .sort((a, b) => Date.parse(a.output.time) - Date.parse(b.output.time));
  const ended = stages.length > 0 && stages.every((s) => s.output.ended);
  const last = history.checkpoints.at(-1);
  return [
    tile("Read", rate(history.rate("read")), `${plural(read, "record")} in this run`),
    tile("Written", rate(history.rate("written")), `${plural(written, "record")} in this run`),
    tile("Event time", instant(slowest?.output ?? { ended }),
      slowest ? `UTC, ${duration(slowest.lag)} behind the clock` : ended ? "all input has been read" : "no watermark"),
    tile("Late", count(late), `${+((100 * late) / (read || 1)).toPrecision(2)}% of those read · ${count(failed)} failed`),
    tile("Last checkpoint", last ? bytes(last.bytes) : "none", last ? `number ${last.id}, in ${duration(last.duration)}` : "in this run"),
  ];
}

// explain says once what holds all the stages that have the same root cause.
function explain([root, waits]) {
  const [longest] = waits;
  const stages = waits.map((w) => w.stage).sort((a, b) => a - b);
  const subject = `${stages.length > 1 ? "stages" : "stage"} ${new Intl.ListFormat("en").format(stages.map(String))}`;
  const still = longest.for >= 2e9;
  return html("p", { class: longest.stalled ? "wait stalled" : "wait" },
    html("b", {}, still ? `Event time has stood still for ${duration(longest.for)}` : "Event time is held"),
    ` in ${subject}${still ? ", held" : ""} by ${visible(root)}.`,
    still && html("span", { class: "muted" }, ` To move it, ${longest.remedy}.`));
}

function limited(headings, rows) {
  return [table(headings, rows.slice(0, mostRows)), rows.length > mostRows && note(`and ${count(rows.length - mostRows)} more`)];
}

const lagOf = (inputs) => (inputs.some((i) => i.lag >= 0) ? count(sum(inputs, (i) => Math.max(i.lag, 0))) : "–");

function inputs(status, history) {
  const id = (p) => `${p.topic} ${p.partition}`;
  const positions = Map.groupBy((status.tasks ?? []).flatMap((t) => t.inputs ?? []), id);
  const holding = new Set((status.waits ?? []).map((w) => id(w.root)));
  const rows = (status.stages ?? []).flatMap((s) => s.partitions ?? []).map((p) => {
    const at = positions.get(id(p)) ?? [];
    // Every task reads a global table, so the highest lag is shown.
    const slowest = at.toSorted((a, b) => b.lag - a.lag).slice(0, 1);
    return [
      html("b", { class: holding.has(id(p)) ? "holds" : null }, p.topic), visible(p.partition),
      toned(at.some((i) => i.stalled) ? "stalled" : p.state), instant(p.watermark), rate(history.rate(`partition ${id(p)}`)),
      lagOf(slowest),
    ];
  });
  return limited(["Topic", "Partition", "State", "Watermark", ">Rate", ">Lag"], rows);
}

function instances(status) {
  const chip = (t) => html("span", { class: `chip ${t.role}`, title: `Task ${t.partition} of stage ${t.stage}: ${t.role}` }, `${t.stage}·${t.partition}`);
  const owned = Map.groupBy(status.tasks ?? [], (t) => t.instance);
  const rows = status.instances.map((i) => [
    [html("b", {}, i.id), i.url && html("div", { class: "muted" }, i.url)],
    toned(i.error ? "unreachable" : i.phase),
    (owned.get(i.id) ?? []).filter((t) => t.role !== "unassigned").map(chip),
  ]);
  const unassigned = (status.tasks ?? []).filter((t) => t.role === "unassigned");
  if (unassigned.length) rows.push(["none", toned("unassigned"), unassigned.map(chip)]);
  return limited(["Instance", "State", "Tasks, as stage·partition"], rows);
}

function tasks(status) {
  const restore = (r) => r?.total > 0 && [html("progress", { value: r.done, max: r.total }), r.left > 0 && ` ${duration(r.left)} left`];
  return limited([">Stage", ">Task", "Instance", "Role", ">In", ">Written", ">Late", ">Lag", "Restore"], (status.tasks ?? []).map((t) => [
    t.stage, t.partition, t.instance, toned(t.role), count(t.counts.read + t.received), count(t.counts.written),
    count(t.counts.late), lagOf(t.inputs ?? []), restore(t.restore),
  ]));
}
