// The colour of each team. None is red or amber, which mark trouble and reservations.

import { byName } from "./format.js";
import { store } from "./store.js";

const PALETTE = [
  "#3b7be0",
  "#14a3a0",
  "#8a63d9",
  "#d95fa8",
  "#5aa63c",
  "#4dbbea",
  "#a9744f",
  "#4f55c4",
  "#a3ad33",
  "#a0469b",
  "#62cfa5",
  "#b79cf0",
];

/** For what belongs to no team. */
export const NEUTRAL = "#8792a5";

/** @type {Map<string, Map<string, string>>} */
const given = new Map();

/**
 * A name keeps its colour while the page is open, and a queue has the same one on every visit.
 * @param {string} dimension Such as `queue` or `user`.
 * @param {string | null | undefined} name
 */
export function colour(dimension, name) {
  if (!name) return NEUTRAL;
  const colours = given.get(dimension) ?? new Map();
  given.set(dimension, colours);
  if (!colours.has(name)) {
    const parents = new Set([...store.queues.values()].map((it) => it.parent));
    const leaves = dimension === "queue" ? [...store.queues.keys()].filter((it) => !parents.has(it)) : [];
    for (const next of [...leaves.sort(byName), name]) {
      const at = colours.size;
      if (!colours.has(next))
        colours.set(next, PALETTE[at] ?? `hsl(${80 + ((at * 97) % 230)} 50% ${42 + (at % 3) * 11}%)`);
    }
  }
  return /** @type {string} */ (colours.get(name));
}
