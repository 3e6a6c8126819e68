// The jobs of all projects, with their errors.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { PAGE_SIZE, badge, card, empty, link, pager, podName, podSelect, rowWithError, select, shortId, table, when, words } from "./parts.js";

const KINDS_OF_NETWORKS = ["network", "l2_gateway"];

export async function load({ parameters: { show, pod_id, request_id, marker } }) {
  const filters = { pending: !show && !request_id, pod_id, request_id, marker };
  return (await admin("GET", ["jobs"], { ...filters, all_projects: true, limit: PAGE_SIZE })).jobs;
}

export function draw(jobs, { pods, parameters }) {
  const isNarrowed = parameters.show || parameters.request_id || parameters.marker;
  return [
    h("div", { class: "title" },
      h("h1", {}, "Jobs"),
      h("form", { class: "filters", "data-action": "filter" },
        h("input", { type: "search", name: "request_id", value: parameters.request_id, placeholder: "Request id", "aria-label": "Request id" }),
        podSelect(pods, parameters),
        select("Which jobs", "show", parameters, [["", "Unfinished"], ["all", "All"]]),
      ),
    ),
    card(null, jobs.length ? jobTable(jobs, pods) : empty(isNarrowed ? "No job matches." : "No job is unfinished.")),
    pager("jobs", parameters, jobs),
  ];
}

export function jobTable(jobs, pods) {
  const lines = (job) => {
    const resource = job.resource_id !== job.pod_id && shortId(job.resource_id);
    const cells = [
      badge(job.status, job.status === "FAIL" ? "failing" : words(job.status)),
      [words(job.kind), " ", KINDS_OF_NETWORKS.includes(job.kind) ? link(`networks/${job.resource_id}`, {}, resource) : resource],
      podName(pods, job.pod_id),
      job.attempts || "–",
      when(job.pending_since ?? job.timestamp),
      job.next_run ? when(job.next_run) : "–",
      job.request_id ? h("code", { class: "whole" }, job.request_id) : "–",
      job.status !== "SUCCESS" &&
        h("button", { "data-action": "redo", "data-job": job.id, disabled: job.status === "RUNNING" }, "Redo"),
    ];
    return rowWithError(job.id, cells, job.error);
  };
  // The API puts the last to run first, which would move rows from under the pointer at each retry.
  const order = (job) => (job.pending_since ? job.pending_since + job.id : "last");
  const steady = jobs.toSorted((a, b) => Number(order(a) > order(b)) - Number(order(a) < order(b)));
  return table(["Status", "Job", "Pod", "Failures", "Since", "Next run", "Request", ""], steady.map(lines));
}
