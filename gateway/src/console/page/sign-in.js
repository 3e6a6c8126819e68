// The form that stands in for every page while there is no session.

import { h } from "./dom.js";

export function draw(problem) {
  return h("main", { class: "sign-in", "data-key": "sign-in" },
    h("div", { class: "brand" }, h("img", { src: "ui/icon.svg", alt: "" }), "Trefoil"),
    h("section", { class: "card" },
      h("h1", {}, "Sign in"),
      h("p", { class: "muted" }, "As a Keystone user with the admin role."),
      h("p", { class: "alert", role: "alert", hidden: !problem }, problem),
      h("form", { method: "post", "data-action": "sign-in" },
        field("User", { name: "username", autocomplete: "username", autofocus: true }),
        field("Password", { name: "password", type: "password", autocomplete: "current-password" }),
        field("Project", { name: "project_name", value: "admin" }),
        h("div", { class: "pair" },
          field("User's domain", { name: "user_domain_name", value: "Default" }),
          field("Project's domain", { name: "project_domain_name", value: "Default" }),
        ),
        h("button", { class: "primary" }, "Sign in"),
      ),
      h("form", { method: "post", "data-action": "sign-in", class: "alternative" },
        field("Or paste a token", { name: "token", type: "password", autocomplete: "off", pattern: "\\s*[!-~]+\\s*" }),
        h("button", {}, "Use token"),
      ),
    ),
  );
}

function field(label, attributes) {
  return h("label", {}, label, h("input", { required: true, ...attributes }));
}
