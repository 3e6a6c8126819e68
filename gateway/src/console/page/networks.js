// The networks of all projects.

import { h } from "./dom.js";
import { project } from "./names.js";
import { loadPage, pager } from "./paging.js";
import { badge, card, empty, link, name, podName, podSelect, row, shortId, table } from "./parts.js";

export const title = () => "Networks";

export function load(get, { parameters: { search, pod_id, page } }) {
  return loadPage(get, "networks", { search, pod_id }, page);
}

export function draw(page, { pods, parameters }) {
  const networks = page.items;
  const line = (network) => {
    const places = network.pod_ids.map((id) => podName(pods, id)).sort();
    return row(network.id, [
      link(`networks/${network.id}`, {}, name(network.name)),
      shortId(network.id),
      project(network.project_id),
      network.type,
      places.length
        ? places.map((place) => h("span", { class: "chip" }, place))
        : h("span", { class: "muted" }, "in no pod yet"),
      badge(network.sync),
    ]);
  };
  return [
    h("div", { class: "title" },
      h("h1", {}, "Networks"),
      h("form", { class: "filters", "data-action": "filter" },
        h("input", { type: "search", name: "search", value: parameters.search, placeholder: "Name or id", "aria-label": "Name or id" }),
        podSelect(pods, parameters),
      ),
    ),
    card(null,
      networks.length
        ? table(["Name", "Id", "Project", "Type", "Pods", "State"], networks.map(line))
        : empty("No network matches."),
    ),
    pager("networks", parameters, page),
  ];
}
