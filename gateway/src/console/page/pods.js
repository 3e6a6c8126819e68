// Each pod's health, capacity and gateways.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { badge, bar, bytes, card, count, empty, link, name, number, podName, when, zones } from "./parts.js";

const PROBE_EVERY_MS = 10_000;
const SERVICES = { network: "Neutron", compute: "Nova", volume: "Cinder" };
const RESOURCES = {
  VCPU: ["vCPUs", number],
  MEMORY_MB: ["Memory", (amount) => bytes(amount * 2 ** 20)],
  DISK_GB: ["Disk", (amount) => bytes(amount * 2 ** 30)],
  VOLUME_GB: ["Volumes", (amount) => bytes(amount * 2 ** 30)],
};

let probedAt = -Infinity;

export const title = () => "Pods";

export async function load(get) {
  // Not awaited: a silent pod must not hold up the page. A later update shows what was found.
  if (performance.now() - probedAt > PROBE_EVERY_MS) {
    probedAt = performance.now();
    admin("GET", ["pods"], { parameters: { probe: true } }).catch(() => {});
  }
  return (await get(["l2_gateways"])).l2_gateways;
}

export function draw(gateways, { pods }) {
  const up = pods.filter((pod) => pod.health.status === "up").length;
  const own = (pod) => gateways.filter((gateway) => gateway.pod_id === pod.pod_id);
  return [
    h("div", { class: "title" }, h("h1", {}, "Pods"), h("span", { class: "muted" }, `${up} of ${pods.length} up`)),
    pods.length
      ? h("div", { class: "pods" }, pods.map((pod) => podCard(pod, own(pod), pods)))
      : card(null, empty("No pod is registered yet. Add one with ", h("code", {}, "trefoil pods add"), ".")),
  ];
}

function podCard(pod, gateways, pods) {
  const { status, services, jobs, unreachable_pods } = pod.health;
  const place = [zones(pod.zones.server), pod.dc_name, pod.resource_affinity_tag].filter(Boolean);
  const service = ([key, title]) => services[key] && badge(services[key], `${title} ${services[key]}`);
  const pending = [jobs.failing && `${count(jobs.failing, "job")} failing`, jobs.waiting && `${number(jobs.waiting)} waiting`];
  return h("section", { class: "card pod", "data-key": pod.pod_id },
    h("header", {}, h("h2", {}, name(pod.region_name)), pod.maintenance && badge("maintenance"), badge(status)),
    h("p", { class: "muted" }, place.join(" · ")),
    h("p", { class: "badges" }, Object.entries(SERVICES).map(service)),
    capacity(pod),
    h("h3", {}, "L2 gateways"),
    gateways.length ? gateways.map((gateway) => gatewayLine(gateway, pod.health.gateways[gateway.id])) : h("p", { class: "muted" }, "None"),
    h("p", { class: "badges" }, unreachable_pods.map((id) => badge("down", `tunnel to ${podName(pods, id)} down`))),
    h("footer", {},
      link("networks", { pod_id: pod.pod_id }, "Networks"),
      link("jobs", { pod_id: pod.pod_id },
        h("span", { class: jobs.failing > 0 && "bad" }, pending.filter(Boolean).join(", ") || "No unfinished jobs"),
      ),
    ),
  );
}

function capacity(pod) {
  const readings = Object.values(pod.capacity).filter((reading) => reading.offered);
  const usage = Object.assign({}, ...readings.map((reading) => reading.usage));
  const [oldest] = readings.map((reading) => reading.read_at).filter(Boolean).sort();
  const resources = [...new Set([...Object.keys(RESOURCES), ...Object.keys(usage)])];
  const meter = (resource) => {
    const [{ used, total }, [title, amount]] = [usage[resource], RESOURCES[resource] ?? [resource, number]];
    const percent = total ? (100 * used) / total : 100;
    const fullness = percent / pod.capacity_threshold;
    return h("div", { class: "meter" },
      h("span", {}, title),
      h("span", { class: "muted" }, `${amount(used)} of ${amount(total)} · ${Math.floor(percent)}%`),
      bar([[used, fullness >= 1 ? "bad" : fullness >= 0.85 ? "warn" : "colour-0"]], total, pod.capacity_threshold),
    );
  };
  return [
    h("h3", {}, `Capacity, full at ${pod.capacity_threshold}%`, h("span", {}, oldest ? ["read ", when(oldest)] : "not read yet")),
    resources.filter((resource) => usage[resource]).map(meter),
    readings.map((reading) => reading.error && h("p", { class: "error" }, reading.error)),
  ];
}

function gatewayLine({ host, tunnel_ip, drained }, status = "unknown") {
  return h("p", { class: "line" }, name(host), badge(status), drained && badge("drained"), h("code", {}, tunnel_ip));
}
