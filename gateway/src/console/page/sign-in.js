// The form that stands in for every page while there is no session.

import { h } from "./dom.js";

export function draw({ problem, isBusy }) {
  return h("main", { class: "sign-in", "data-key": "sign-in", "aria-busy": isBusy && "true" },
    h("div", { class: "brand" }, h("img", { src: "ui/icon.svg", alt: "" }), "Trefoil"),
    h("section", { class: "card" },
      h("h1", {}, "Sign in"),
      h("p", { class: "muted" }, "As an admin of a project. Leave the project empty to use a role on the system."),
      h("p", { class: "alert", role: "alert", hidden: !problem }, problem),
      h("form", { method: "post", "data-action": "sign-in" },
        field("User", { name: "username", autocomplete: "username", autofocus: true }),
        field("Password", { name: "password", type: "password", autocomplete: "current-password" }),
        field("Project", { name: "project_name", value: "admin", required: false }),
        h("div", { class: "pair" },
          field("User's domain", { name: "user_domain_name", value: "Default" }),
          field("Project's domain", { name: "project_domain_name", value: "Default" }),
        ),
        h("button", { class: "primary", disabled: isBusy }, isBusy ? "Signing in…" : "Sign in"),
      ),
      h("form", { method: "post", "data-action": "sign-in", class: "alternative" },
        field("Or paste a token", { name: "token", type: "password", autocomplete: "off", pattern: "\\s*[!-~]+\\s*" }),
        h("button", { disabled: isBusy }, "Use token"),
      ),
    ),
  );
}

function field(label, attributes) {
  return h("label", {}, label, h("input", { required: true, ...attributes }));
}
