// A network drawn across its pods. Each pod is a column of its segments and then its gateways, and
// what joins the pods hangs below the columns.

import { h, svg } from "./dom.js";
import { count, number, tone, words, zones } from "./parts.js";

const [WIDTH, GAP, PADDING] = [272, 48, 14];
const [HEADER, BOX, BOX_GAP, UPLINK] = [62, 50, 8, 22];
/** Between a tunnel and the next longer one. */
const LANE = 30;
const COLOURS = 6;
/** More pods than this would be too small to read, so they scroll. */
const MOST_SHRUNK = 5;

export function colourOf(network, podId) {
  return `colour-${network.pods.findIndex((pod) => pod.pod_id === podId) % COLOURS}`;
}

export function segmentTitle({ network_type, segmentation_id }) {
  const type = { vlan: "VLAN", vxlan: "VXLAN", geneve: "Geneve" }[network_type] ?? network_type;
  return `${type} ${segmentation_id ?? ""}`.trim();
}

export function gatewayState({ error, port_status, in_sync, role, drained }) {
  if (error) return "silent";
  if (port_status !== "up") return port_status ?? "syncing";
  if (!in_sync) return "differs";
  return drained && role !== "active" ? "drained" : role;
}

export function diagram(network) {
  const { pods } = network;
  const within = (items, pod) => items.filter((item) => item.pod_id === pod.pod_id);
  const tallest = (items) => Math.max(...pods.map((pod) => within(items, pod).length));
  const stack = (boxes) => boxes * (BOX + BOX_GAP) - BOX_GAP;
  const segmentsEnd = HEADER + stack(Math.max(1, tallest(network.segments)));
  const gatewayRows = tallest(network.gateways);
  const bottom = segmentsEnd + (gatewayRows && UPLINK + stack(gatewayRows)) + PADDING;
  const rail = 2 * Math.max(0, pods.length - 2) * spacing(pods) + 16;

  const column = (pod, index) => {
    const [segments, gateways] = [within(network.segments, pod), within(network.gateways, pod)];
    const top = (start, at) => start + at * (BOX + BOX_GAP);
    return svg("g", { class: "pod", transform: `translate(${index * (WIDTH + GAP)} 0)` },
      svg("rect", { class: "outline", width: WIDTH, height: bottom, rx: 12 }),
      text("strong", PADDING, 26, pod.region_name, 20),
      text("small", PADDING, 45, `${zones(pod.zones)} · ${count(pod.ports, "port")}`, 38),
      text(`state ${tone(pod.sync)}`, WIDTH - PADDING, 26, pod.expires_at ? "leaving" : words(pod.sync)),
      gateways.length > 0 && svg("path", { class: "wire", d: `M${WIDTH / 2} ${HEADER + BOX}V${bottom}` }),
      gateways.length > 0 && svg("rect", { class: "rail", x: (WIDTH - rail) / 2, y: bottom - 2, width: rail, height: 4, rx: 2 }),
      segments.map((segment, at) => segmentBox(network, segment, top(HEADER, at))),
      !segments.length && text("small", PADDING, HEADER + 28, pod.bottom_id ? "A copy without a segment" : "No copy yet"),
      gateways.map((gateway, at) => gatewayBox(gateway, top(segmentsEnd + UPLINK, at))),
    );
  };
  const links = network.type === "vlan" && pods.length > 1 ? trunk(network, bottom) : tunnels(network, bottom);
  const [width, height] = [pods.length * (WIDTH + GAP) - GAP + 2, bottom + links.height + 2];
  const attributes = { class: `diagram ${pods.length <= MOST_SHRUNK ? "shrinks" : ""}`, width, height, viewBox: `-1 -1 ${width} ${height}` };
  return h("div", { class: "scrolls" },
    svg("svg", { ...attributes, role: "group", "aria-label": "The network in its pods" }, links.shapes, pods.map(column)),
  );
}

function segmentBox(network, segment, top) {
  const isRouted = network.type === "routed";
  const subnets = network.subnets.filter((subnet) => !isRouted || subnet.segment_id === segment.id);
  const sum = (amount) => subnets.reduce((sum, subnet) => sum + amount(subnet), 0);
  const used = sum((subnet) => (isRouted ? subnet.used : (subnet.used_by_pod[segment.pod_id] ?? 0)));
  const total = sum((subnet) => subnet.total);
  const use = isRouted && total < 1e6 ? `${number(used)} of ${number(total)}` : count(used, "address");
  const physnet = segment.physical_network.replace(/#[^#]*$/, "");
  const detail = [segment.name || "Segment", physnet].filter(Boolean).join(" · ");
  return box(`segment ${colourOf(network, segment.pod_id)}`, top, segmentTitle(segment), use, detail);
}

function gatewayBox(gateway, top) {
  const state = gatewayState(gateway);
  const detail = `${gateway.driver === "vtep" ? "Switch" : "Gateway"} · ${gateway.tunnel_ip ?? "deleted"}`;
  return box(`gateway ${tone(state)}`, top, gateway.host, state, detail);
}

function box(kind, top, title, state, detail) {
  const width = WIDTH - 2 * PADDING;
  return svg("g", { class: kind, transform: `translate(${PADDING} ${top})` },
    svg("rect", { width, height: BOX, rx: 8 }),
    text("strong", 12, 21, title, 28 - state.length),
    text("state", width - 12, 21, state),
    text("small", 12, 38, detail, 34),
  );
}

/** Longer tunnels hang lower and start further out, so that those of one pod do not cross. */
function tunnels({ pods, tunnels }, bottom) {
  let height = 0;
  const shapes = tunnels.map(({ pod_ids, state }) => {
    const [first, last] = pod_ids.map((id) => pods.findIndex((pod) => pod.pod_id === id)).sort((a, b) => a - b);
    if (first < 0) return null;
    const span = last - first;
    const inset = (pods.length - 1 - span) * spacing(pods);
    const [left, right] = [middle(first) + inset, middle(last) - inset];
    // Of the tunnels with one span, that many overlap, so each needs a lane of its own.
    const lanes = (length) => Math.min(length, pods.length - length);
    const above = Array.from({ length: span - 1 }, (_, at) => lanes(at + 1)).reduce((a, b) => a + b, 0);
    const depth = (above + (first % span) + 1) * LANE;
    height = Math.max(height, depth + 12);
    const d = `M${left} ${bottom}v${depth - 14}q0 14 14 14H${right - 14}q14 0 14 -14V${bottom}`;
    // Below a pod in between, other tunnels would cross the label.
    const shift = span % 2 === 0 && pods.length > 3 ? (WIDTH + GAP) / 2 : 0;
    return svg("g", { class: `tunnel ${tone(state)}` },
      svg("title", {}, `${pods[first].region_name} to ${pods[last].region_name}`),
      svg("path", { d }),
      label((left + right) / 2 - shift, bottom + depth, `tunnel ${state}`),
    );
  });
  return { shapes, height };
}

function trunk({ pods, segmentation_id }, bottom) {
  const drops = pods.map((_, index) => `M${middle(index)} ${bottom}v${LANE}`).join("");
  const shapes = svg("g", { class: "trunk quiet" },
    svg("path", { d: `${drops}H${middle(0)}` }),
    label((middle(0) + middle(1)) / 2, bottom + LANE, `trunk, VLAN ${segmentation_id}`),
  );
  return { shapes, height: LANE + 12 };
}

/** Between the ends of a pod's tunnels. */
function spacing(pods) {
  return Math.min(22, WIDTH / 2 / pods.length);
}

function middle(index) {
  return index * (WIDTH + GAP) + WIDTH / 2;
}

function label(x, y, content) {
  const width = content.length * 7 + 22;
  return [svg("rect", { x: x - width / 2, y: y - 11, width, height: 22, rx: 11 }), text("label", x, y + 4, content)];
}

/** SVG neither wraps nor clips, so text over `most` letters is cut, and shown whole on hovering. */
function text(kind, x, y, content, most = Infinity) {
  const letters = [...content];
  const isCut = letters.length > most;
  const shown = isCut ? `${letters.slice(0, most - 1).join("")}…` : content;
  return svg("text", { class: kind, x, y }, shown, isCut && svg("title", {}, content));
}
