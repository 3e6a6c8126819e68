// Calls to trefoil, and the session that they use. The token lives as long as the browser's tab.

const STORED = "trefoil-session";
const DEADLINE_MS = 30_000;
export const SILENT = "Trefoil does not answer.";

/** How far the server's clock is ahead of the browser's. */
let skew = 0;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** `{user_name, project_name, is_read_only, token, ends_at, is_own}`, or null. */
export function session() {
  return JSON.parse(sessionStorage.getItem(STORED));
}

export async function signIn({ token, ...account }) {
  const answer = token
    ? await call("GET", "ui/session", { token })
    : await call("POST", "ui/session", { body: JSON.stringify(account) });
  const ends_at = Date.now() + answer.session.expires_in * 1000;
  const opened = { token, ...answer.session, ends_at, is_own: !token };
  sessionStorage.setItem(STORED, JSON.stringify(opened));
}

export function forgetSession() {
  sessionStorage.removeItem(STORED);
}

/** A token that was pasted in may be in use elsewhere, so only the console's own is revoked. */
export async function signOut() {
  const { token, is_own } = session();
  forgetSession();
  if (is_own) await call("DELETE", "ui/session", { token });
}

/** Calls the Admin API. */
export function admin(method, segments, { parameters = {}, content, signal } = {}) {
  const path = `admin/v1.0/${segments.map(encodeURIComponent).join("/")}${query(parameters)}`;
  return call(method, path, { token: session()?.token, body: JSON.stringify(content), signal });
}

/** From an object, or from pairs. Empty parameters are left out. */
export function query(parameters) {
  const pairs = Array.isArray(parameters) ? parameters : Object.entries(parameters);
  const text = new URLSearchParams(pairs.filter(([, value]) => value));
  return text.toString() && `?${text}`;
}

/** How many seconds ago one of the API's times was. Negative if it is still to come. */
export function secondsSince(time) {
  return (Date.now() + skew - Date.parse(`${time.replace(" ", "T")}Z`)) / 1000;
}

async function call(method, path, { token, body, signal: abort }) {
  const headers = { ...(token && { "X-Auth-Token": token }), ...(body && { "Content-Type": "application/json" }) };
  const signal = AbortSignal.any([AbortSignal.timeout(DEADLINE_MS), abort].filter(Boolean));
  const response = await fetch(path, { method, headers, body, signal, cache: "no-store" }).catch(() => {
    throw new Refusal(0, SILENT);
  });
  skew = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const message = Object.values(answer)[0]?.message ?? `Trefoil answered ${response.status}.`;
  throw new Refusal(response.status, message);
}
