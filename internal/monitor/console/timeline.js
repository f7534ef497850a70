// A key's versions or windows along event time. A gap is a time with no value.

import { svg } from "./dom.js";
import { clip, time, visible } from "./format.js";

const [width, margin, laneHeight, mostLanes, letterWidth] = [1100, 12, 40, 8, 6.7];

const graphHeight = 110;

const [second, minute, hour, day] = [1e3, 6e4, 36e5, 864e5];
const steps = [1, 10, 100, second, 10 * second, minute, 5 * minute, 15 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day];

// timeline draws periods, of which one with no end is still valid, and calls pick
// with the index of the one that is chosen. It graphs a field of their numbers.
export function timeline(periods, field, pick) {
  const above = field === undefined ? 8 : graphHeight + 36;
  const first = Math.min(...periods.map((p) => p.from));
  const known = Math.max(...periods.map((p) => p.to || p.from));
  const open = periods.some((p) => Number.isNaN(p.to));
  const last = known + (open || known === first ? (known - first) / Math.min(periods.length + 1, 20) || hour : 0);
  const x = (t) => margin + ((width - 2 * margin) * (t - first)) / (last - first);

  // Windows can overlap, so each takes the first lane that is free.
  const lanes = [];
  const bars = [...periods.entries()].sort(([, a], [, b]) => a.from - b.from).map(([index, p], order) => {
    const ongoing = Number.isNaN(p.to);
    const free = lanes.findIndex((end) => end <= p.from);
    const lane = free >= 0 ? free : lanes.length < mostLanes ? lanes.length : order % mostLanes;
    lanes[lane] = ongoing ? last : p.to;
    const [left, length, top] = [x(p.from), x(lanes[lane]) - x(p.from), above + lane * laneHeight];
    const letters = Math.floor((length - 16) / letterWidth);
    return svg("g", { class: ongoing ? "version ongoing" : "version", tabindex: 0, focus: () => pick(index) },
      svg("title", {}, `${time(p.from)} to ${ongoing ? "now" : time(p.to)}\n${p.label}`),
      svg("rect", { x: left, y: top, width: Math.max(length - 1.5, 1), height: laneHeight - 6, rx: 4 }),
      (letters >= 12 || letters >= p.label.length) && svg("text", { x: left + 8, y: top + 21 }, clip(p.label, letters)));
  });

  const axis = above + lanes.length * laneHeight;
  const step = steps.find((s) => (last - first) / s <= 7) ?? Math.ceil((last - first) / 7 / day) * day;
  const ticks = [];
  for (let t = Math.ceil(first / step) * step; t <= last; t += step) {
    const side = x(t) < 70 ? "" : x(t) > width - 70 ? "end" : "middle";
    ticks.push(
      svg("line", { x1: x(t), x2: x(t), y1: 0, y2: axis + 4, class: "grid" }),
      svg("text", { x: x(t), y: axis + 18, class: `facts ${side}` }, time(t).slice(0, step >= day ? 10 : step >= minute ? 16 : 23)));
  }
  return svg("svg", { viewBox: `0 0 ${width} ${axis + 32}`, role: "group", "aria-label": "Timeline" }, ticks, bars,
    field !== undefined && graph(periods.filter((p) => p.numbers.has(field)), field, (t) => x(Number.isNaN(t) ? last : t)));
}

// graph draws each value as a level over its period, joined to the next if they meet.
function graph(periods, field, x) {
  const values = periods.map((p) => p.numbers.get(field));
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const y = (value) => 22 + graphHeight * (high > low ? (high - value) / (high - low) : 0.5);
  const d = periods.toSorted((a, b) => a.from - b.from).map((p, i, sorted) =>
    `${sorted[i - 1]?.to === p.from ? "L" : "M"}${x(p.from)} ${y(p.numbers.get(field))}H${x(p.to)}`);
  return [
    svg("path", { d: d.join(""), class: "line read" }),
    svg("text", { x: margin + 6, y: 12, class: "facts" }, `${visible(clip(field, 60))}, from ${low} to ${high}`),
  ];
}
