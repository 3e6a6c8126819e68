// One network: its drawing, its addresses, its gateways and its unfinished jobs.

import { colourOf, diagram, gatewayState, segmentTitle } from "./diagram.js";
import { h } from "./dom.js";
import { jobTable } from "./jobs.js";
import { project } from "./names.js";
import { badge, bar, bytes, card, empty, link, name, number, plainName, podName, row, rowWithError, table } from "./parts.js";

/** A gateway that hangs must not hold up the picture of the others. */
const GATEWAY_SECONDS = 2;

export const title = (network) => (network ? `Network ${plainName(network.name)}` : "Network");

export async function load(get, { id }) {
  return (await get(["networks", id], { wait_seconds: GATEWAY_SECONDS })).network;
}

export function draw(network, { pods }) {
  const { subnets, gateways, tunnels, jobs } = network;
  const fact = (term, value) => value !== null && h("div", {}, h("dt", {}, term), h("dd", {}, value));
  // The API sorts them by their failures, which would move rows from under the pointer at each retry.
  const steady = jobs.toSorted((a, b) => a.id.localeCompare(b.id));
  return [
    h("div", { class: "title" },
      h("h1", {}, link("networks", {}, "Networks"), h("span", { class: "muted" }, " / "), name(network.name)),
      badge(network.sync),
    ),
    h("dl", { class: "facts" },
      fact("Type", network.type),
      fact("Physical network", network.physical_network),
      fact(network.physical_network ? "VLAN" : "VNI", network.segmentation_id),
      fact("MTU", network.mtu),
      fact("Id", h("code", {}, network.id)),
      fact("Project", project(network.project_id)),
    ),
    card(null, network.pods.length ? diagram(network) : empty("No pod has this network yet. It enters one with its first server there.")),
    h("div", { class: "columns" },
      card("Addresses", subnets.length ? subnets.map((subnet) => addresses(network, subnet)) : empty("No subnet.")),
      gateways.length > 0 && card("L2 gateways", gatewayTable(network)),
    ),
    tunnels.length > 0 && card("Links between pods", linkTable(network)),
    jobs.length > 0 && card("Unfinished jobs", jobTable(steady, pods)),
  ];
}

/** A routed network's subnet is on one segment. Any other is shared by the segments of all pods. */
function addresses(network, { id, cidr, segment_id, used, total, used_by_pod }) {
  const own = network.segments.find((segment) => segment.id === segment_id);
  const share = (pod, amount, segment) => {
    const title = [pod.region_name, segment?.name, segment && segmentTitle(segment)].filter(Boolean).join(" · ");
    return { amount, title, colour: colourOf(network, pod.pod_id) };
  };
  const segmentIn = (pod) => network.segments.find((segment) => segment.pod_id === pod.pod_id);
  const shares = own
    ? network.pods.filter((pod) => pod.pod_id === own.pod_id).map((pod) => share(pod, used, own))
    : network.pods.map((pod) => share(pod, used_by_pod[pod.pod_id] ?? 0, segmentIn(pod)));
  const unplaced = shares.reduce((rest, { amount }) => rest - amount, used);
  if (unplaced > 0) shares.push({ amount: unplaced, title: "In no pod", colour: "quiet" });

  return h("div", { class: "subnet", "data-key": id },
    h("div", { class: "meter" },
      h("code", {}, cidr),
      h("span", { class: used >= 0.9 * total ? "bad" : "muted" }, `${number(used)} of ${number(total)} used`),
      bar(shares.map(({ amount, colour }) => [amount, colour]), total),
    ),
    shares.map(({ amount, title, colour }) =>
      h("p", { class: "line" }, h("span", { class: `swatch ${colour}` }), name(title), h("span", {}, number(amount))),
    ),
  );
}

function gatewayTable({ pods, gateways }) {
  const lines = (gateway) => {
    const { gateway_id, counters, error } = gateway;
    const cells = [
      podName(pods, gateway.pod_id),
      name(gateway.host),
      badge(gatewayState(gateway)),
      gateway.remote_macs ?? "–",
      counters ? bytes(counters.sent_bytes) : "–",
      counters ? bytes(counters.received_bytes) : "–",
    ];
    return rowWithError(gateway_id, cells, error);
  };
  const inOrder = pods.flatMap((pod) => gateways.filter((gateway) => gateway.pod_id === pod.pod_id));
  return table(["Pod", "Host", "State", "Remote MACs", "Sent", "Received"], inOrder.map(lines));
}

function linkTable({ pods, tunnels }) {
  const line = ({ pod_ids, state, encryption, handshake_seconds }) =>
    row(pod_ids.join(), [
      pod_ids.map((id) => podName(pods, id)).sort().join(" – "),
      badge(state),
      badge(encryption ?? "unknown"),
      handshake_seconds === null ? "–" : `${number(handshake_seconds)} s ago`,
    ]);
  return table(["Pods", "State", "Encryption", "Last handshake"], tunnels.map(line));
}
