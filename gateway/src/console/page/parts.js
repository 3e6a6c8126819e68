// Small pieces that several pages show.

import { query, secondsSince } from "./api.js";
import { h, svg } from "./dom.js";

const NO_NAME = "no name";

const TONES = {
  good: ["up", "in_sync", "success", "active", "encrypted", "adopted", "moved"],
  busy: ["syncing", "new", "running", "adopting", "releasing", "queued", "preparing", "stopping", "copying", "starting"],
  warn: ["degraded", "maintenance", "drained", "differs", "clear", "blocked", "verifying", "reverting", "reverted"],
  bad: ["down", "failing", "fail", "silent", "not_ready", "cut_off", "still_clear"],
};

export function tone(state) {
  return Object.keys(TONES).find((name) => TONES[name].includes(state.toLowerCase())) ?? "quiet";
}

export function words(state) {
  return state.toLowerCase().replaceAll("_", " ");
}

export function badge(state, text = words(state)) {
  return h("span", { class: `badge ${tone(state)}` }, text);
}

/** A name that somebody else chose. Right-to-left marks in it must not reorder what is around it. */
export function name(text) {
  return isBlank(text) ? h("span", { class: "muted" }, NO_NAME) : h("bdi", {}, text);
}

/** The same, for where there can only be text. */
export function plainName(text) {
  return isBlank(text) ? NO_NAME : text;
}

function isBlank(text) {
  return !/[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]/u.test(text ?? "");
}

export function shortId(id) {
  return h("code", { title: id }, id.slice(0, 8));
}

export function number(value) {
  return value >= 1e12 ? "over a trillion" : value.toLocaleString("en");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function bytes(value) {
  const power = Math.min(5, Math.floor(Math.log2(value || 1) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${Number((value / 1024 ** power).toFixed(1))} ${unit}`;
}

export function span(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export function when(time) {
  const seconds = secondsSince(time);
  const text = Math.abs(seconds) < 2 ? "now" : seconds > 0 ? `${span(seconds)} ago` : `in ${span(-seconds)}`;
  return h("time", { title: `${time} UTC` }, text);
}

/** `shares` are `[amount, class]`, and `mark` is a percentage. It is SVG because the page's policy forbids inline styles. */
export function bar(shares, total, mark) {
  let start = 0;
  const piece = ([amount, kind]) => {
    const width = Math.max(0.6, (100 * amount) / (total || 1));
    start += width;
    return svg("rect", { class: kind, x: `${start - width}%`, width: `${width}%`, height: "100%" });
  };
  const pieces = shares.filter(([amount]) => amount > 0).map(piece);
  const line = mark && svg("line", { class: "threshold", x1: `${mark}%`, x2: `${mark}%`, y1: -3, y2: 10 });
  return svg("svg", { class: "bar", "aria-hidden": "true" }, pieces, line);
}

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = h("tbody", {}, rows);
  // A narrow screen shows each row as a list of its cells, with the headings beside them.
  for (const cell of body.querySelectorAll("td:not([colspan])")) cell.dataset.label = headings[cell.cellIndex];
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, head), body));
}

export function row(key, cells, attributes = {}) {
  return h("tr", { "data-key": key, ...attributes }, cells.map((cell) => h("td", {}, h("div", {}, cell))));
}

/** A row and, if there is an error, another below it across the whole table. */
export function rowWithError(key, cells, error) {
  return [
    row(key, cells, { class: error && "continued" }),
    error && h("tr", {}, h("td", { colspan: cells.length }, h("p", { class: "error" }, error))),
  ];
}

export function card(title, ...content) {
  return h("section", { class: "card" }, title && h("h2", {}, title), content);
}

export function empty(...text) {
  return h("p", { class: "empty" }, text);
}

export function link(page, parameters, ...content) {
  return h("a", { href: `#/${page}${query(parameters)}` }, content);
}

/** `choices` are `[value, text]`. */
export function select(label, field, parameters, choices) {
  const chosen = parameters[field] ?? "";
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { name: field, "aria-label": label }, choices.map(option));
}

export function podSelect(pods, parameters) {
  const choices = pods.map((pod) => [pod.pod_id, pod.region_name]);
  return select("Pod", "pod_id", parameters, [["", "All pods"], ...choices]);
}

export function podName(pods, id) {
  return pods.find((pod) => pod.pod_id === id)?.region_name ?? id.slice(0, 8);
}

export function zones(names) {
  return names.length === 0 ? "No zones yet" : `${names.length === 1 ? "Zone" : "Zones"} ${names.join(", ")}`;
}
