const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => n.toLocaleString("en");

export const short = (n) => compact.format(Math.round(n * 10) / 10).replace("K", "k");

export const rate = (n) => `${short(n)}/s`;

export const plural = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

function scaled(n, units) {
  const [size, name] = units.findLast(([size]) => n >= size) ?? units[0];
  return `${+(n / size).toPrecision(n / size < 100 ? 2 : 4).replace(/^(\d{3,})\..*/, "$1")} ${name}`;
}

export const bytes = (n) => scaled(n, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"], [2 ** 40, "TiB"]]);

export const span = (millis) =>
  scaled(millis, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"], [31557600e3, "years"]]);

// The server writes durations in nanoseconds.
export const duration = (nanos) => span(nanos / 1e6);

// Times are in UTC, as in logs and errors.
export const time = (t) => new Date(t).toISOString().replace("T", " ").replace(/(\.000)?Z$/, "");

export const seconds = (t) => time(t).slice(0, 19);

export const instant = (watermark) => (watermark.ended ? "ended" : watermark.time ? seconds(watermark.time) : "none yet");

export function clip(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

// visible spells out the characters that would hide or reorder a user's text.
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
