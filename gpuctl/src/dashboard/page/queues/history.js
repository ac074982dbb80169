// The queues' use over time: from the accounts, or as the dashboard has seen it since it started.

import { store } from "../store.js";

/** The live chart has this many steps, and covers at most an hour. */
const LIVE_STEPS = 120;

/**
 * @typedef {object} History
 * @property {number[]} times
 * @property {string[]} names The queues that it has, of which some may be gone.
 * @property {(name: string) => [own: number[], borrowed: number[]]} of The cards of one queue's own workloads.
 */

/** @type {History} */
export const NO_HISTORY = { times: [], names: [], of: () => [[], []] };

/**
 * A parent's status repeats its children's, so only leaves count.
 * @param {number} now
 * @returns {History}
 */
export function live(now) {
  const queues = [...store.queues.values()];
  const parents = new Set(queues.map((it) => it.parent));
  const first = queues.reduce((earliest, it) => Math.min(earliest, it.recent[0]?.[0] ?? now), now);
  const step = [1, 5, 10].find((it) => it * LIVE_STEPS > now - first) ?? 30;
  // It fills from the left, since nothing is known of the time before the first sample.
  const start = Math.max(first, now - (now % step) - (LIVE_STEPS - 1) * step);
  const times = Array.from({ length: LIVE_STEPS }, (_, at) => start + at * step);
  /** @type {History["of"]} */
  const of = (name) => {
    const recent = parents.has(name) ? [] : (store.queues.get(name)?.recent ?? []);
    const samples = times.map((time) => (time <= now && recent.findLast((it) => it[0] < time + step)) || [0, 0, 0]);
    return [samples.map((it) => it[1] - it[2]), samples.map((it) => it[2])];
  };
  return { times, names: [...store.queues.keys()], of };
}

/**
 * @param {Hours} hours
 * @param {number} step In hours.
 * @returns {History}
 */
export function recorded({ start, length, queues }, step) {
  const times = Array.from({ length: Math.ceil(length / step) }, (_, at) => start + at * step * 3600);
  const mean = (/** @type {number[]} */ hours) =>
    times.map((_, at) => hours.slice(at * step, (at + 1) * step).reduce((sum, it) => sum + it, 0) / step);
  /** @type {Map<string, [number[], number[]]>} */
  const means = new Map(Object.entries(queues).map(([name, it]) => [name, [mean(it.guaranteed), mean(it.borrowed)]]));
  return { times, names: [...means.keys()], of: (name) => means.get(name) ?? [mean([]), mean([])] };
}

/**
 * What a chart shows of some queues together.
 * @param {History} history
 * @param {string[]} names
 * @param {number} guarantee
 */
export function sum({ times, of }, names, guarantee) {
  const parts = names.map(of);
  const total = (/** @type {number} */ part) => times.map((_, at) => parts.reduce((all, it) => all + it[part][at], 0));
  const series = [
    { name: "Within the guarantee", colour: "var(--own)", values: total(0) },
    { name: "Borrowed", colour: "var(--borrowed)", values: total(1) },
  ];
  return { series, line: guarantee ? { name: "Guarantee now", value: guarantee } : undefined };
}
