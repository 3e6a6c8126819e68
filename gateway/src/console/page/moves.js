// The servers and volumes that are on their way between pods, or have been lately.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { project } from "./names.js";
import { badge, card, count, empty, name, number, podName, rowWithError, shortId, table, when } from "./parts.js";

const PAST_RETURN = ["moved", "reverting", "reverted"];

export const title = () => "Moves";

export async function load(get) {
  return (await get(["moves"])).moves;
}

export const ACTIONS = {
  async confirm({ dataset }) {
    if (confirm("Keep this move? The source is deleted.")) await admin("POST", ["moves", dataset.id, "confirm"]);
  },
  async revert({ dataset }) {
    if (confirm("Take this move back? What was written in the target is lost.")) await admin("POST", ["moves", dataset.id, "revert"]);
  },
};

export function draw(moves, { pods }) {
  const line = (move) => {
    const button = (action, text) => h("button", { "data-action": action, "data-id": move.id }, text);
    const cells = [
      badge(move.state),
      [`${move.kind} `, name(move.name), " ", shortId(move.resource_id)],
      project(move.project_id),
      podName(pods, move.source_pod_id),
      podName(pods, move.target_pod_id),
      `${number(move.copied_gigabytes)} of ${number(move.gigabytes)} GiB`,
      move.downtime_seconds === null ? "" : `${number(Math.round(move.downtime_seconds))} s`,
      when(move.created_at),
      [
        move.state === "verifying" && !move.is_busy && button("confirm", "Confirm"),
        " ",
        !PAST_RETURN.includes(move.state) && button("revert", "Revert"),
      ],
    ];
    return rowWithError(move.id, cells, move.job_error ?? move.error);
  };
  const headings = ["State", "What", "Project", "From", "To", "Copied", "Downtime", "Started", ""];
  return [
    h("div", { class: "title" }, h("h1", {}, "Moves"), h("span", { class: "muted" }, count(moves.length, "move"))),
    card(null, moves.length ? table(headings, moves.map(line)) : empty("Nothing has moved in the last two days.")),
  ];
}
