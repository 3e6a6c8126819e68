// Chooses the page by the address, keeps it up to date, and handles what the operator does.
//
// A page is a module with `load`, which calls the Admin API, and `draw`, which calls nothing.

import * as adoptions from "./adoptions.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import * as jobs from "./jobs.js";
import * as moves from "./moves.js";
import * as network from "./network.js";
import * as networks from "./networks.js";
import * as pods from "./pods.js";
import * as signIn from "./sign-in.js";

const PAGES = { pods, networks, adoptions, moves, jobs };
const [LEAST_PAUSE_MS, MOST_PAUSE_MS] = [2000, 30_000];
const ENDED = "Your session has ended. Sign in again.";

/** Rises with each refresh, so that a slow answer to an earlier one is dropped. */
let turn = 0;
let [timer, toastTimer] = [];
/** The last that was loaded, which stays in view while trefoil does not answer. */
let known = { pods: [] };

function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [first, id] = path.split("/");
  const tab = Object.hasOwn(PAGES, first) ? first : "pods";
  const page = tab === "networks" && id ? network : PAGES[tab];
  return { tab, id, page, path, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

async function refresh() {
  clearTimeout(timer);
  const [own, session, at, started] = [++turn, api.session(), route(), performance.now()];
  if (!session) return showSignIn();
  if (session.ends_at <= Date.now()) return showSignIn(ENDED);
  if (known.path !== at.path) {
    known = { pods: known.pods, path: at.path };
    show(session, at);
  }
  try {
    const [all, data] = await Promise.all([api.admin("GET", ["pods"]), at.page.load(at)]);
    if (own !== turn) return;
    known = { pods: all.pods.filter((pod) => pod.az_name || pod.own_zones), path: at.path, data };
    show(session, at);
  } catch (error) {
    if (own !== turn) return;
    if (error.status === 401 || error.status === 403) return showSignIn(ENDED);
    if (error.status === 400 || error.status === 404) known.data = undefined;
    show(session, at, error.message);
  }
  // What is dear to read, such as a large network, is read less often.
  const pause = Math.min(Math.max(LEAST_PAUSE_MS, 4 * (performance.now() - started)), MOST_PAUSE_MS);
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

function show(session, at, problem) {
  const failing = known.pods.reduce((sum, pod) => sum + pod.health.jobs.failing, 0);
  const tab = (key, title, note) => h("a", { href: `#/${key}`, "aria-current": key === at.tab && "page" }, title, note);
  render(
    h("header", { class: "top" },
      h("a", { class: "brand", href: "#/pods" }, h("img", { src: "ui/icon.svg", alt: "" }), "Trefoil"),
      h("nav", {},
        tab("pods", "Pods"),
        tab("networks", "Networks"),
        tab("adoptions", "Adoptions"),
        tab("moves", "Moves"),
        tab("jobs", "Jobs", failing > 0 && h("span", { class: "tally", title: "Failing jobs" }, failing)),
      ),
      h("span", { class: `pulse ${problem ? "bad" : "good"}` }, problem ? "Not live" : "Live"),
      h("span", { class: "muted", title: `Project ${session.project_name}` }, session.user_name),
      h("button", { "data-action": "sign-out" }, "Sign out"),
    ),
    h("main", { "data-key": at.path, class: problem && "stale" },
      h("p", { class: "alert", role: "alert", hidden: !problem }, problem),
      known.data
        ? at.page.draw(known.data, { ...at, pods: known.pods })
        : !problem && h("p", { class: "empty" }, "Loading…"),
    ),
  );
}

function showSignIn(problem) {
  turn += 1;
  known = { pods: [] };
  api.forgetSession();
  render(signIn.draw(problem));
}

function render(...content) {
  update(document.getElementById("app"), h("div", { id: "app" }, content));
}

function toast(text) {
  const place = document.getElementById("toast");
  place.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => place.replaceChildren(), 6000);
}

/** By an element's `data-action`. */
const ACTIONS = {
  async "sign-in"(form) {
    const fields = Object.fromEntries(new FormData(form));
    await api.signIn({ ...fields, token: fields.token?.trim() }).then(refresh, (error) => showSignIn(error.message));
  },
  async "sign-out"() {
    const revoking = api.signOut();
    showSignIn();
    await revoking.catch((error) => toast(`The token could not be revoked. ${error.message}`));
  },
  async redo(button) {
    const redoing = api.admin("PUT", ["jobs", button.dataset.job]);
    await redoing.then(() => toast("The job runs again now."), (error) => toast(error.message));
    await refresh();
  },
  async filter(form) {
    const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    // Typing leaves no trail in the history.
    history.replaceState(null, "", `#/${route().path}${api.query(Object.fromEntries(fields))}`);
    await refresh();
  },
};

/** An action that only the present page has. */
async function actOnPage(element) {
  await route().page.ACTIONS[element.dataset.action](element).catch((error) => toast(error.message));
  await refresh();
}

for (const [type, selector] of [
  ["click", "button[data-action]"],
  ["submit", "form[data-action]"],
  ["input", "form[data-action=filter]"],
]) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest(selector);
    if (!element) return;
    event.preventDefault();
    (ACTIONS[element.dataset.action] ?? actOnPage)(element);
  });
}
addEventListener("hashchange", () => {
  // A link replaces the filters, whatever has been typed into them.
  document.querySelector("form.filters")?.reset();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || !api.session() || refresh());
refresh();
