// Small pieces that several pages show.

import { query, secondsSince } from "./api.js";
import { h, svg } from "./dom.js";

export const PAGE_SIZE = 50;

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
  return text ? h("bdi", {}, text) : h("span", { class: "muted" }, "no name");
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

export function when(time) {
  const seconds = secondsSince(time);
  const size = Math.abs(seconds);
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [length, unit] = units.find(([length]) => size >= 2 * length) ?? [];
  const span = `${Math.floor(size / length)} ${unit}`;
  const text = !unit ? "now" : seconds > 0 ? `${span} ago` : `in ${span}`;
  return h("time", { title: `${time} UTC` }, text);
}

/** `shares` are `[amount, class]`. It is SVG because the page's policy forbids inline styles. */
export function bar(shares, total) {
  let start = 0;
  const piece = ([amount, kind]) => {
    const width = Math.max(0.6, (100 * amount) / (total || 1));
    start += width;
    return svg("rect", { class: kind, x: `${start - width}%`, width: `${width}%`, height: "100%" });
  };
  const pieces = shares.filter(([amount]) => amount > 0).map(piece);
  return svg("svg", { class: "bar", "aria-hidden": "true" }, pieces);
}

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)));
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows)));
}

export function row(key, cells, attributes = {}) {
  return h("tr", { "data-key": key, ...attributes }, cells.map((cell) => h("td", {}, cell)));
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

export function pager(page, { marker, ...filters }, items) {
  const hasMore = items.length === PAGE_SIZE;
  return (marker || hasMore) && h("nav", { class: "pager", "aria-label": "Pages" },
    marker && link(page, filters, "First page"),
    hasMore && link(page, { ...filters, marker: items.at(-1).id }, "Next page"),
  );
}

export function zones(names) {
  return names.length === 0 ? "No zones yet" : `${names.length === 1 ? "Zone" : "Zones"} ${names.join(", ")}`;
}
