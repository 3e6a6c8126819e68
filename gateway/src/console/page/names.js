// The names of projects and of jobs' resources. A page draws what is known, and the rest is looked up afterwards.

import { admin } from "./api.js";
import { h } from "./dom.js";
import { name, shortId } from "./parts.js";

const KEPT_MS = 60_000;
const MOST_IDS = 200;

/** By the parameter and the id: `{text, askedAt}`. */
const known = new Map();
const wanted = new Map();

export function project(id) {
  return named("project_id", id);
}

export function resource(id) {
  return named("resource_id", id);
}

function named(parameter, id) {
  const key = `${parameter} ${id}`;
  const { text, askedAt = -Infinity } = known.get(key) ?? {};
  if (performance.now() - askedAt > KEPT_MS) wanted.set(key, [parameter, id]);
  return text?.trim() ? h("span", { title: id }, name(text)) : shortId(id);
}

/** Resolves to whether it has asked. Ids will do where that fails. */
export async function lookUp() {
  const asked = [...wanted].slice(0, MOST_IDS);
  wanted.clear();
  if (asked.length === 0) return false;
  const answer = await admin("GET", ["names"], { parameters: asked.map(([, pair]) => pair) }).catch(() => null);
  if (!answer) return false;
  const found = new Map(Object.entries({ ...answer.names.projects, ...answer.names.resources }));
  for (const [key, [, id]] of asked) known.set(key, { text: found.get(id), askedAt: performance.now() });
  return true;
}
