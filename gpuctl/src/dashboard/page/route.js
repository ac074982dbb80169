// The link's fragment, `#/VIEW?KEY=VALUE`. It holds all that the user has chosen, so any state can be bookmarked.

import { cached } from "./store.js";

/** @typedef {Record<string, string | null | undefined>} Choices An empty one is left out of the link. */

const parse = cached((/** @type {string} */ fragment) => {
  const [view, ...query] = fragment.replace(/^#\/?/, "").split("?");
  return { view, choices: new URLSearchParams(query.join("?")) };
});
const parts = () => parse(location.hash);

export function currentView() {
  return parts().view;
}

/** @param {string} key */
export function choice(key) {
  return parts().choices.get(key) ?? "";
}

/**
 * The link's choice if it is among `allowed`, and else the first of those.
 * @template {string} T
 * @param {string} key
 * @param {readonly T[]} allowed
 */
export function choiceOf(key, allowed) {
  const chosen = choice(key);
  return allowed.find((it) => it === chosen) ?? allowed[0];
}

/**
 * @param {string} view
 * @param {Choices} choices
 */
export function link(view, choices = {}) {
  const query = new URLSearchParams(Object.entries(choices).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/**
 * The link to this view with some choices changed.
 * @param {Choices} changes
 */
export function linkWith(changes) {
  const { view, choices } = parts();
  return link(view, { ...Object.fromEntries(choices), ...changes });
}

/** @param {{namespace: string, name: string}} workload */
export function workloadLink({ namespace, name }) {
  return link("workload", { namespace, name });
}

/**
 * Changes choices with no new entry in the browser's history.
 * @param {Choices} changes
 */
export function choose(changes) {
  history.replaceState(null, "", linkWith(changes));
  dispatchEvent(new Event("refresh"));
}
