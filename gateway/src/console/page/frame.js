// What is around every page: the tabs, the age of the picture, and who has signed in.

import { h } from "./dom.js";
import { span } from "./parts.js";

const TABS = { pods: "Pods", networks: "Networks", adoptions: "Adoptions", moves: "Moves", jobs: "Jobs" };

/** `age` is in milliseconds, and not a number until something has been loaded. */
export function frame({ session, at, pods, problem, age }, content) {
  const failing = pods.reduce((sum, pod) => sum + pod.health.jobs.failing, 0);
  const tab = ([key, title]) =>
    h("a", { href: `#/${key}`, "aria-current": key === at.tab && "page" },
      title,
      key === "jobs" && failing > 0 && h("span", { class: "tally", title: "Failing jobs" }, failing),
    );
  const [tone, state] = problem ? ["bad", "Stale"] : content ? ["good", "Live"] : ["quiet", "Loading"];
  const scope = session.project_name ? `Project ${session.project_name}` : "The system";
  return [
    h("header", { class: "top" },
      h("a", { class: "brand", href: "#/pods" }, h("img", { src: "ui/icon.svg", alt: "" }), "Trefoil"),
      h("nav", {}, Object.entries(TABS).map(tab)),
      h("span", { class: `pulse ${tone}` }, state, content && ` · ${span(age / 1000)} old`),
      h("span", { class: "muted user", title: scope }, session.user_name, session.is_read_only && " (read only)"),
      h("button", { "data-action": "sign-out" }, "Sign out"),
    ),
    h("main", { "data-key": at.path, class: [problem && "stale", session.is_read_only && "read-only"].filter(Boolean).join(" ") },
      h("p", { class: "alert", role: "alert", hidden: !problem }, problem),
      content || (!problem && h("p", { class: "empty" }, "Loading…")),
    ),
  ];
}
