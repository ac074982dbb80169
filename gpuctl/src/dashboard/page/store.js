// The page's copy of the rows, which it keeps current by long polls.

import { get } from "./api.js";

/** In milliseconds: between two polls, so that changes come in batches; after a failure; and until a poll counts as lost. */
const [PAUSE, RETRY, PATIENCE] = [200, 1000, 20_000];

export const store = {
  /** @type {Status | undefined} */
  status: undefined,
  /** @type {Map<string, GpuNode>} */
  nodes: new Map(),
  /** @type {Map<string, Queue>} */
  queues: new Map(),
  /** @type {Map<string, Workload>} */
  workloads: new Map(),
  /** It grows with each change of a table. */
  revisions: { status: 0, nodes: 0, queues: 0, workloads: 0 },
  /**
   * When the program last answered, if it no longer does.
   * @type {Date | undefined}
   */
  silentSince: undefined,
};

/**
 * How much of a kind the user gets.
 * @param {string} plural
 */
export function access(plural) {
  return store.status?.kinds[plural] ?? "loading";
}

/**
 * Returns a function that computes anew only when its arguments differ from the last call's.
 * @template {unknown[]} A
 * @template R
 * @param {(...inputs: A) => R} compute
 * @returns {(...inputs: A) => R}
 */
export function cached(compute) {
  /** @type {{inputs: A, result: R} | undefined} */
  let last;
  return (...inputs) => {
    if (!last || last.inputs.some((it, at) => it !== inputs[at])) last = { inputs, result: compute(...inputs) };
    return last.result;
  };
}

/** @param {Changes} answer */
function apply({ isWhole, changes }) {
  if (isWhole) for (const row of store.workloads.values()) row.revision = 0;
  for (const table of isWhole ? /** @type {const} */ (["nodes", "queues", "workloads"]) : []) {
    store[table].clear();
    store.revisions[table]++;
  }
  for (const [table, key, row] of changes) {
    store.revisions[table]++;
    if (table === "workloads") {
      const old = store.workloads.get(key);
      if (old) old.revision = 0;
      if (row) row.revision = store.revisions.workloads;
    }
    if (table === "status") store.status = row;
    else if (row) /** @type {Map<string, unknown>} */ (store[table]).set(key, row);
    else store[table].delete(key);
  }
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Never ends. The window gets a `refresh` event after each answer. */
export async function follow() {
  let [version, answered] = [0, new Date()];
  for (;;) {
    // A browser opens only six connections to one port, so tabs that are not shown hold none.
    if (document.hidden)
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    const rested = sleep(PAUSE);
    try {
      const answer = /** @type {Changes} */ (
        await get("changes", { since: `${version}` }, AbortSignal.timeout(PATIENCE))
      );
      apply(answer);
      [version, answered, store.silentSince] = [answer.version, new Date(), undefined];
    } catch {
      store.silentSince = answered;
    }
    dispatchEvent(new Event("refresh"));
    await (store.silentSince ? sleep(RETRY) : rested);
  }
}
