// Chooses the page by the address, keeps it up to date, and handles what the operator does.
//
// A page is a module with `load`, which calls the Admin API, `draw`, which calls nothing, and `title`.

import * as adoptions from "./adoptions.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { frame } from "./frame.js";
import * as jobs from "./jobs.js";
import { watch } from "./liveness.js";
import * as moves from "./moves.js";
import * as names from "./names.js";
import * as network from "./network.js";
import * as networks from "./networks.js";
import * as pods from "./pods.js";
import * as signIn from "./sign-in.js";

const PAGES = { pods, networks, adoptions, moves, jobs };
const [LEAST_PAUSE_MS, MOST_PAUSE_MS] = [2000, 10_000];
/** A load that takes longer than this leaves the picture stale. */
const PATIENCE_MS = 4000;
const ENDED = "Your session has ended. Sign in again.";

/** That of the latest load. Starting another aborts it. */
let loading = new AbortController();
let [timer, toastTimer] = [];
/** The last that was loaded, which stays in view while trefoil does not answer. */
let known = { pods: [] };
const trefoil = watch({ onReturn: refresh });

function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [first, id] = path.split("/");
  const tab = Object.hasOwn(PAGES, first) ? first : "pods";
  const page = tab === "networks" && id ? network : PAGES[tab];
  return { tab, id, page, path, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

async function refresh() {
  const [session, at, started] = [api.session(), route(), performance.now()];
  if (!session) return;
  if (session.ends_at <= Date.now()) return showSignIn({ problem: ENDED });
  const { signal } = stopLoading();
  if (known.path !== at.path) known = { pods: known.pods, path: at.path };
  known.askedAt ??= started;
  show();
  try {
    const get = (segments, parameters) => api.admin("GET", segments, { parameters, signal });
    const [all, data] = await Promise.all([get(["pods"]), at.page.load(get, at)]);
    if (signal.aborted) return;
    const hosting = all.pods.filter((pod) => pod.az_name || pod.own_zones);
    known = { pods: hosting, path: at.path, data, loadedAt: performance.now() };
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401 || error.status === 403) return showSignIn({ problem: ENDED });
    if (error.status === 400 || error.status === 404) known.data = undefined;
    known = { ...known, problem: error.message, askedAt: undefined };
  }
  show();
  names.lookUp().then((hasNews) => hasNews && show());
  // What is dear to read, such as a large network, is read less often. A wait for trefoil is not that.
  const took = trefoil.wasSilentSince(started) ? 0 : performance.now() - started;
  timer = setTimeout(() => document.hidden || refresh(), Math.min(Math.max(LEAST_PAUSE_MS, took), MOST_PAUSE_MS));
}

function stopLoading() {
  clearTimeout(timer);
  loading.abort();
  return (loading = new AbortController());
}

function show() {
  const [session, at, now] = [api.session(), route(), performance.now()];
  if (!session || known.path !== at.path) return;
  const isLate = now - known.askedAt > PATIENCE_MS;
  const problem = trefoil.isSilent() ? api.SILENT : (known.problem ?? (isLate && "Trefoil is slow to answer."));
  const content = known.data && at.page.draw(known.data, { ...at, pods: known.pods });
  render(at.page.title(known.data), frame({ session, at, pods: known.pods, problem, age: now - known.loadedAt }, content));
}

function showSignIn(state) {
  stopLoading();
  known = { pods: [] };
  api.forgetSession();
  render("Sign in", signIn.draw(state));
}

function render(title, ...content) {
  document.title = `${title} · Trefoil`;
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
    showSignIn({ isBusy: true });
    const signingIn = api.signIn({ ...fields, token: fields.token?.trim() });
    await signingIn.then(refresh, (error) => showSignIn({ problem: error.message }));
  },
  async "sign-out"() {
    const revoking = api.signOut();
    showSignIn({});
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
  scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// The picture ages whether or not anything arrives.
setInterval(() => document.hidden || show(), 1000);
if (api.session()) refresh();
else showSignIn({});
