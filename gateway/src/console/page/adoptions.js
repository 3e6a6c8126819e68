// The projects that are adopted from their pods, and a way to plan and start another.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { project } from "./names.js";
import { badge, card, count, empty, number, podName, row, select, table, words } from "./parts.js";

/** The last dry run or refused release. Neither is stored, so no update brings it again. */
let answer = null;

export const title = () => "Adoptions";

export async function load(get) {
  return (await get(["adoptions"])).adoptions;
}

export const ACTIONS = {
  async plan(form) {
    const { pod_id, project_id } = Object.fromEntries(new FormData(form));
    answer = null;
    answer = await request({ pod_id, project_id: project_id.trim(), dry_run: true });
  },
  async adopt({ dataset }) {
    await request({ pod_id: dataset.pod, project_id: dataset.project });
    answer = null;
  },
  async release({ dataset }) {
    if (!confirm(`Give project ${dataset.project} back to its pod? The top forgets its resources.`)) return;
    const { adoption } = await admin("DELETE", ["adoptions", dataset.id]);
    answer = adoption.report.obstacles.length ? adoption : null;
  },
};

async function request(adoption) {
  return (await admin("POST", ["adoptions"], { content: { adoption } })).adoption;
}

export function draw(adoptions, { pods }) {
  const lines = (adoption) => {
    const { id, pod_id, project_id, state, is_busy, error, report } = adoption;
    const button = (action, text) =>
      h("button", { "data-action": action, "data-id": id, "data-pod": pod_id, "data-project": project_id, disabled: is_busy }, text);
    const cells = [
      badge(state, report.remaining && is_busy ? `${state}, ${number(report.remaining)} to go` : state),
      project(project_id),
      podName(pods, pod_id),
      Object.entries(report.found).map(([kind, amount]) => `${words(kind)} ${number(amount)}`).join(", "),
      state === "planned" ? !report.obstacles.length && button("adopt", "Adopt")
        : state === "blocked" ? button("adopt", "Try again")
        : button("release", "Release"),
    ];
    const remark = (kind) => ({ subject, problem, remedy }) => h("p", { class: kind }, `${subject} ${problem}. ${remedy}`);
    const remarks = [
      error && h("p", { class: "error" }, error),
      report.obstacles.map(remark("error")),
      report.notes.map(remark("muted")),
    ].flat().filter(Boolean);
    return [
      row(`${pod_id} ${project_id}`, cells, { class: remarks.length > 0 && "continued" }),
      remarks.length > 0 && h("tr", {}, h("td", { colspan: cells.length }, remarks)),
    ];
  };
  const list = (all) => table(["State", "Project", "Pod", "Resources", ""], all.map(lines));
  return [
    h("div", { class: "title" },
      h("h1", {}, "Adoptions"),
      h("span", { class: "muted" }, count(adoptions.length, "project")),
      h("form", { class: "filters", "data-action": "plan" },
        h("input", { name: "project_id", required: true, placeholder: "Project id", "aria-label": "Project id" }),
        select("Pod", "pod_id", {}, pods.map((pod) => [pod.pod_id, pod.region_name])),
        h("button", {}, "Dry run"),
      ),
    ),
    h("div", { class: "answer" }, answer && card(answer.id ? "Not released" : "Dry run", list([answer]))),
    card(null, adoptions.length ? list(adoptions) : empty("No project is adopted.")),
  ];
}
