// The networks of all projects.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { PAGE_SIZE, badge, card, empty, link, name, pager, podName, podSelect, row, shortId, table } from "./parts.js";

export async function load({ parameters: { search, pod_id, marker } }) {
  return (await admin("GET", ["networks"], { search, pod_id, marker, limit: PAGE_SIZE })).networks;
}

export function draw(networks, { pods, parameters }) {
  const line = (network) => {
    const places = network.pod_ids.map((id) => podName(pods, id)).sort();
    return row(network.id, [
      link(`networks/${network.id}`, {}, name(network.name)),
      shortId(network.id),
      shortId(network.project_id),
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
    pager("networks", parameters, networks),
  ];
}
