// Lists that come a page at a time. The address has the page's number.

import { h } from "./dom.js";
import { link, number } from "./parts.js";

const SIZE = 50;

/** `{items, count, page}`. Past the end of a list that has shrunk, it is the last page. */
export async function loadPage(get, collection, filters, wanted) {
  const page = Math.max(1, Math.min(Number.parseInt(wanted, 10) || 1, 1e6));
  const answer = await get([collection], { ...filters, limit: SIZE, offset: String((page - 1) * SIZE) });
  const last = Math.max(1, Math.ceil(answer.count / SIZE));
  return page > last ? loadPage(get, collection, filters, last) : { items: answer[collection], count: answer.count, page };
}

export function pager(path, parameters, { items, count, page }) {
  const before = (page - 1) * SIZE;
  const step = (text, to, exists) => (exists ? link(path, { ...parameters, page: to }, text) : h("span", { class: "muted" }, text));
  return count > 0 && h("nav", { class: "pager", "aria-label": "Pages" },
    h("span", { class: "muted" }, `${number(before + 1)}–${number(before + items.length)} of ${number(count)}`),
    count > SIZE && [step("Previous", page - 1, page > 1), step("Next", page + 1, before + SIZE < count)],
  );
}
