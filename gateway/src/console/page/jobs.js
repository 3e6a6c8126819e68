// The jobs of all projects, with their errors.

import { h } from "./dom.js";
import { project, resource } from "./names.js";
import { loadPage, pager } from "./paging.js";
import { badge, card, empty, link, podName, podSelect, rowWithError, select, table, when, words } from "./parts.js";

const KINDS_OF_NETWORKS = ["network", "l2_gateway"];

export const title = () => "Jobs";

export function load(get, { parameters: { show, pod_id, request_id, page } }) {
  return loadPage(get, "jobs", { pending: !show && !request_id, pod_id, request_id, all_projects: true }, page);
}

export function draw(page, { pods, parameters }) {
  const [jobs, isNarrowed] = [page.items, parameters.show || parameters.request_id];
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
    pager("jobs", parameters, page),
  ];
}

export function jobTable(jobs, pods) {
  const lines = (job) => {
    const subject = job.resource_id !== job.pod_id && resource(job.resource_id);
    const cells = [
      badge(job.status, job.status === "FAIL" ? "failing" : words(job.status)),
      [words(job.kind), " ", KINDS_OF_NETWORKS.includes(job.kind) ? link(`networks/${job.resource_id}`, {}, subject) : subject],
      job.project_id ? project(job.project_id) : "–",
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
  return table(["Status", "Job", "Project", "Pod", "Failures", "Since", "Next run", "Request", ""], jobs.map(lines));
}
