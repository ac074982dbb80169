// The tree of queues, and its table.

import { shapes } from "../chart.js";
import { colour } from "../colours.js";
import { h, meter, swatch } from "../dom.js";
import { byName, number } from "../format.js";
import { store } from "../store.js";
import { sum } from "./history.js";

/** @typedef {{queue: Queue, depth: number, names: string[]}} Branch `names` has the queue and all below it. */
/** @typedef {import("../table.js").Column<Branch>} Column */

/** The queues, parents before children. One whose parent is missing or in a cycle is a root. */
export function tree() {
  const queues = [...store.queues.values()].sort((a, b) => byName(a.name, b.name));
  const children = Map.groupBy(queues, (it) => it.parent);
  /** @type {Map<Queue, Branch>} */
  const branches = new Map();
  /** @type {(queue: Queue, depth: number) => string[]} */
  const visit = (queue, depth) => {
    if (branches.has(queue)) return [];
    const branch = { queue, depth, names: [queue.name] };
    branches.set(queue, branch);
    branch.names.push(...(children.get(queue.name) ?? []).flatMap((it) => visit(it, depth + 1)));
    return branch.names;
  };
  for (const queue of [...queues.filter((it) => !store.queues.has(it.parent ?? "")), ...queues]) visit(queue, 0);
  return [...branches.values()];
}

/** @param {Branch} branch */
function label({ queue, depth, names }) {
  return [
    depth > 0 && h("i", { class: "twig", style: `margin-left: ${depth * 20 - 16}px` }),
    names.length === 1 && swatch(colour("queue", queue.name)),
    h(names.length > 1 || depth === 0 ? "b" : "span", {}, queue.name),
    queue.isSuspended && h("span", { class: "tag" }, "suspended"),
    queue.status?.message && h("span", { class: "tag", title: queue.status.message }, "has a problem"),
  ];
}

/**
 * @param {string} title
 * @param {(queue: Queue) => number | null | undefined} amountOf
 * @returns {Column}
 */
function numbers(title, amountOf) {
  const cell = (/** @type {Branch} */ { queue }) => {
    const amount = amountOf(queue);
    return h("span", { class: !amount && "faint" }, typeof amount === "number" ? number(amount) : "–");
  };
  return { title, width: "88px", isNumber: true, cell };
}

/**
 * @param {Branch[]} branches
 * @param {import("./history.js").History} history
 * @returns {Column[]}
 */
export function columns(branches, history) {
  // All bars have one scale, so that queues can be compared.
  const scale = branches.reduce(
    (most, { queue }) => Math.max(most, queue.guarantee + (queue.status?.borrowed ?? 0)),
    1,
  );
  const bar = (/** @type {Branch} */ { queue: { guarantee, status } }) => {
    const { used, borrowed } = status ?? { used: 0, borrowed: 0 };
    return meter({ own: used - borrowed, unused: guarantee - used + borrowed, borrowed }, scale);
  };
  const spark = (/** @type {Branch} */ { names, queue }) =>
    h("span", { class: "spark" }, shapes(sum(history, names, queue.guarantee)));
  return [
    { title: "Queue", width: "minmax(170px, 1.6fr)", cell: label },
    { title: "Now", width: "minmax(110px, 1.6fr)", cell: bar },
    numbers("Used", (it) => it.status?.used),
    numbers("Guarantee", (it) => it.guarantee),
    numbers("Borrowed", (it) => it.status?.borrowed),
    numbers("Fair share", (it) => it.status?.fairShare),
    numbers("Limit", (it) => it.limit),
    numbers("Running", (it) => it.status?.running),
    numbers("Waiting", (it) => it.status?.waiting),
    { title: "Over time", width: "minmax(110px, 1.2fr)", cell: spark },
  ];
}
