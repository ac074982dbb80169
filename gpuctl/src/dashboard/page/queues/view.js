// The queues: a chart of one or all of them, above their tree.

import { Remote } from "../api.js";
import { Chart } from "../chart.js";
import { empty, h, segments, show } from "../dom.js";
import { clock, count, exactClock, localDay, moment, seconds, sentence } from "../format.js";
import { obstacle } from "../notices.js";
import { choice, choiceOf, link, linkWith } from "../route.js";
import { cached, store } from "../store.js";
import { Table } from "../table.js";
import { live, NO_HISTORY, recorded, sum } from "./history.js";
import { columns, tree } from "./tree.js";

/** @typedef {import("./tree.js").Branch} Branch */

const PERIODS = { live: "Live", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
/** The hours of each period, and of each of its steps. */
const HOURS = { "24h": [24, 1], "7d": [168, 3], "30d": [720, 12] };

/**
 * A quota in full, if the table's one number does not say it all.
 * @param {string} word
 * @param {Record<string, string>} amounts
 */
function quota(word, amounts) {
  const each = Object.entries(amounts).map(([name, amount]) => `${amount} ${name}`);
  return Object.keys(amounts).some((it) => it !== "gpu") && `${word} ${each.join(", ")}`;
}

/** @param {Branch | undefined} branch */
function caption(branch) {
  if (!branch) return [h("h2", {}, "All queues"), h("span", { class: "faint" }, "GPUs in use")];
  const { queue, names } = branch;
  const below = names.length > 1 ? ` in ${count(names.length - 1, "queue")}, which may borrow from each other` : "";
  const facts = [
    `GPUs in use${below}`,
    `weight ${queue.weight}`,
    quota("guarantee", queue.guarantees),
    quota("limit", queue.limits),
  ];
  return [
    h("h2", {}, queue.name),
    h("span", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    h("a", { href: link("workloads", { queue: queue.name }) }, "Its workloads"),
    h("a", { href: linkWith({ queue: "" }) }, "All queues"),
  ];
}

/** @returns {View} */
export function queuesView() {
  /** @type {Remote<Hours>} */
  const remote = new Remote("hours", 60_000);
  const linkOf = (/** @type {Branch} */ it) => linkWith({ queue: it.queue.name });
  const table = new Table("Queues", [], linkOf, (it) => it.queue.name === choice("queue"));
  const chart = new Chart("GPUs in use over time");
  const [title, remark, blank] = [h("div", { class: "title" }), h("div"), h("div")];
  const upper = h("section", { class: "card" }, title, remark, chart.element);
  const content = h("div", { class: "view" }, upper, h("div", { class: "card fill" }, table.element));
  const [treeAt, recordedOf] = [cached((/** @type {number} */ _revision) => tree()), cached(recorded)];

  function update() {
    const none =
      !store.queues.size && empty("There is no GpuQueue", "All workloads share the queue default, which has no limit.");
    const hindrance = obstacle("queues", "gpujob-queue-viewer", ["gpuqueues"]) ?? none;
    show(blank, hindrance);
    content.hidden = Boolean(hindrance);
    if (hindrance) return "Queues";

    const period = choiceOf("period", ["24h", "live", "7d", "30d"]);
    let history = NO_HISTORY;
    if (period !== "live") {
      remote.want({ hours: `${HOURS[period][0]}` });
      if (remote.value) history = recordedOf(remote.value, HOURS[period][1]);
    }
    const problem = period !== "live" && !remote.value && remote.error;
    const isLive = period === "live" || Boolean(problem);
    if (isLive) history = live(Math.floor(seconds()));

    const branches = treeAt(store.revisions.queues);
    const chosen = branches.find((it) => it.queue.name === choice("queue"));
    const tops = chosen ? [chosen] : branches.filter((it) => it.depth === 0);
    const guarantee = tops.reduce((all, it) => all + it.queue.guarantee, 0);
    const periods = segments("period", "Period", Object.entries(PERIODS), period);
    show(title, caption(chosen), h("div", { class: "end" }, periods));
    const notices = [
      problem && `${sentence(problem)} This is the time since the dashboard started.`,
      chosen?.queue.status?.message,
    ];
    show(
      remark,
      notices.map((it) => it && h("p", { class: "notice" }, sentence(it))),
    );
    const [tick, heading] = isLive ? [exactClock, exactClock] : [period === "24h" ? clock : localDay, moment];
    const plotted = sum(history, chosen?.names ?? history.names, guarantee);
    chart.update({
      times: history.times,
      hasBars: true,
      stepsToTick: isLive || period === "24h" ? undefined : 8,
      tick,
      heading,
      ...plotted,
    });
    table.update(branches, columns(branches, history));
    return chosen?.queue.name ?? "Queues";
  }
  return { element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Queues"), blank, content), update };
}
