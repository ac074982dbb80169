// The tree of queues, and what each has used and borrowed over time.

import { Remote } from "./api.js";
import { Chart, shapes } from "./chart.js";
import { colour } from "./colours.js";
import { empty, h, segments, show, swatch } from "./dom.js";
import { byName, clock, count, exactClock, moment, number, seconds, sentence } from "./format.js";
import { obstacle } from "./notices.js";
import { choice, choiceOf, link, linkWith } from "./route.js";
import { cached, store } from "./store.js";
import { Table } from "./table.js";

/** The hours of each period, and of each of its steps. */
const PERIODS = { "24h": [24, 1], "7d": [168, 2], "30d": [720, 6] };
/** The live chart has this many steps, and covers at most an hour. */
const LIVE_STEPS = 120;

/** @typedef {{queue: Queue, depth: number, below: Queue[]}} Branch `below` holds the queue too. */
/** @typedef {{times: number[], of: (queue: Queue) => [own: number[], borrowed: number[]]}} History */

/** The queues, parents before children. One whose parent is missing or in a cycle is a root. */
function tree() {
  const queues = [...store.queues.values()].sort((a, b) => byName(a.name, b.name));
  const children = Map.groupBy(queues, (it) => it.parent);
  /** @type {Map<Queue, Branch>} */
  const branches = new Map();
  /** @type {(queue: Queue, depth: number) => Queue[]} */
  const visit = (queue, depth) => {
    if (branches.has(queue)) return [];
    const branch = { queue, depth, below: [queue] };
    branches.set(queue, branch);
    branch.below.push(...(children.get(queue.name) ?? []).flatMap((it) => visit(it, depth + 1)));
    return branch.below;
  };
  for (const queue of [...queues.filter((it) => !store.queues.has(it.parent ?? "")), ...queues]) visit(queue, 0);
  return [...branches.values()];
}

/**
 * What the dashboard has seen since it started. A parent's status repeats its children's, so only leaves count.
 * @param {number} now
 * @returns {History}
 */
function live(now) {
  const queues = [...store.queues.values()];
  const parents = new Set(queues.map((it) => it.parent));
  const first = queues.reduce((earliest, it) => Math.min(earliest, it.recent[0]?.[0] ?? now), now);
  const step = [1, 5, 10].find((it) => it * LIVE_STEPS >= now - first) ?? 30;
  const last = now - (now % step);
  const times = Array.from({ length: LIVE_STEPS }, (_, at) => last - (LIVE_STEPS - 1 - at) * step);
  /** @type {History["of"]} */
  const of = ({ name, recent }) => {
    const samples = times.map(
      (time) => (parents.has(name) ? undefined : recent.findLast((it) => it[0] < time + step)) ?? [0, 0, 0],
    );
    return [samples.map((it) => it[1] - it[2]), samples.map((it) => it[2])];
  };
  return { times, of };
}

/**
 * @param {Hours} hours
 * @param {number} step In hours.
 * @returns {History}
 */
function recorded({ start, length, queues }, step) {
  const times = Array.from({ length: Math.ceil(length / step) }, (_, at) => start + at * step * 3600);
  const mean = (/** @type {number[]} */ hours) =>
    times.map((_, at) => {
      const within = hours.slice(at * step, (at + 1) * step);
      return within.reduce((sum, it) => sum + it, 0) / (within.length || 1);
    });
  const all = new Map(Object.entries(queues));
  return { times, of: ({ name }) => [mean(all.get(name)?.guaranteed ?? []), mean(all.get(name)?.borrowed ?? [])] };
}

/**
 * @param {History} history
 * @param {Queue[]} queues
 * @param {number} guarantee
 */
function sum({ times, of }, queues, guarantee) {
  const parts = queues.map(of);
  const series = [
    ["Within the guarantee", "var(--own)"],
    ["Borrowed", "var(--borrowed)"],
  ].map(([name, colour], part) => ({
    name,
    colour,
    values: times.map((_, at) => parts.reduce((all, it) => all + it[part][at], 0)),
  }));
  return { series, line: guarantee ? { name: "Guarantee now", value: guarantee } : undefined };
}

/**
 * @param {Queue} queue
 * @param {number} scale All bars have one, so that queues can be compared.
 */
function bar({ guarantee, status }, scale) {
  const [used, borrowed] = [status?.used ?? 0, status?.borrowed ?? 0];
  const part = (/** @type {string} */ kind, /** @type {number} */ cards) =>
    cards > 0 && h("i", { class: kind, style: `width: ${(100 * cards) / scale}%` });
  return h(
    "span",
    { class: "meter", "aria-hidden": true },
    part("own", used - borrowed),
    part("unused", guarantee - used + borrowed),
    part("borrowed", borrowed),
  );
}

/** @param {Branch | undefined} branch */
function caption(branch) {
  if (!branch) return [h("h2", {}, "All queues"), h("span", { class: "faint" }, "GPUs in use")];
  const { queue, below } = branch;
  const amounts = (/** @type {string} */ word, /** @type {Record<string, string>} */ all) =>
    Object.keys(all).some((it) => it !== "gpu") &&
    `${word} ${Object.entries(all)
      .map((it) => it.join(" "))
      .join(", ")}`;
  const facts = [
    below.length > 1
      ? `GPUs in use in ${count(below.length - 1, "queue")} below it, which may borrow from each other`
      : "GPUs in use",
    `weight ${queue.weight}`,
    amounts("guarantees", queue.guarantees),
    amounts("limits", queue.limits),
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
  /** @type {History} */
  let history;
  let scale = 1;
  /** @type {(title: string, amount: (queue: Queue) => number | null | undefined) => import("./table.js").Column<Branch>} */
  const numbers = (title, amount) => ({
    title,
    width: "88px",
    isNumber: true,
    cell: ({ queue }) =>
      h(
        "span",
        { class: !amount(queue) && "faint" },
        typeof amount(queue) === "number" ? number(amount(queue) ?? 0) : "–",
      ),
  });
  /** @param {Branch} branch */
  const name = ({ queue, depth, below }) => [
    h("span", { style: `flex: none; width: ${depth * 18}px` }),
    below.length > 1 ? h("i", { class: "swatch parent" }) : swatch(colour("queue", queue.name)),
    h("b", {}, queue.name),
    queue.isSuspended && h("span", { class: "tag" }, "suspended"),
    queue.status?.message && h("span", { class: "tag", title: queue.status.message }, "has a problem"),
  ];
  /** @type {import("./table.js").Column<Branch>[]} */
  const columns = [
    { title: "Queue", width: "minmax(170px, 1.6fr)", cell: name },
    { title: "Now", width: "minmax(110px, 1.6fr)", cell: (it) => bar(it.queue, scale) },
    numbers("Used", (it) => it.status?.used),
    numbers("Guarantee", (it) => it.guarantee),
    numbers("Borrowed", (it) => it.status?.borrowed),
    numbers("Fair share", (it) => it.status?.fairShare),
    numbers("Limit", (it) => it.limit),
    numbers("Running", (it) => it.status?.running),
    numbers("Waiting", (it) => it.status?.waiting),
    {
      title: "Over time",
      width: "minmax(110px, 1.2fr)",
      cell: (it) => h("span", { class: "spark" }, shapes(sum(history, it.below, it.queue.guarantee))),
    },
  ];
  const table = new Table(
    "Queues",
    columns,
    (it) => linkWith({ queue: it.queue.name }),
    (it) => it.queue.name === choice("queue"),
  );
  const [chart, title, remark, blank] = [
    new Chart("GPUs in use over time"),
    h("div", { class: "title" }),
    h("div"),
    h("div"),
  ];
  const content = h(
    "div",
    { class: "view" },
    h("section", { class: "card" }, title, remark, chart.element),
    h("div", { class: "card fill" }, table.element),
  );
  const [branchesAt, recordedOf] = [cached((/** @type {number} */ _revision) => tree()), cached(recorded)];

  function update() {
    const hindrance =
      obstacle("queues", "gpujob-queue-viewer", ["gpuqueues"]) ??
      (store.queues.size
        ? undefined
        : empty("There is no GpuQueue", "All workloads share the queue default, which has no limit."));
    show(blank, hindrance);
    content.hidden = Boolean(hindrance);
    if (hindrance) return "Queues";

    const period = choiceOf("period", ["24h", "live", "7d", "30d"]);
    if (period !== "live") remote.want({ hours: `${PERIODS[period][0]}` });
    const hours = period === "live" ? undefined : remote.value;
    const isLive = period === "live" || (!hours && Boolean(remote.error));
    history = isLive
      ? live(Math.floor(seconds()))
      : hours
        ? recordedOf(hours, PERIODS[period][1])
        : { times: [], of: () => [[], []] };

    const branches = branchesAt(store.revisions.queues);
    const chosen = branches.find((it) => it.queue.name === choice("queue"));
    const guarantee = (chosen ? [chosen] : branches.filter((it) => it.depth === 0)).reduce(
      (all, it) => all + it.queue.guarantee,
      0,
    );
    scale = branches.reduce((most, { queue }) => Math.max(most, queue.guarantee + (queue.status?.borrowed ?? 0)), 1);
    const periods = segments(
      "period",
      "Period",
      [
        ["live", "Live"],
        ["24h", "24 hours"],
        ["7d", "7 days"],
        ["30d", "30 days"],
      ],
      period,
    );
    show(title, caption(chosen), h("div", { class: "end" }, periods));
    show(
      remark,
      isLive &&
        period !== "live" &&
        h(
          "p",
          { class: "notice" },
          `This is only the time since the dashboard started. ${sentence(remote.error ?? "")}`,
        ),
      chosen?.queue.status?.message && h("p", { class: "notice" }, sentence(chosen.queue.status.message)),
    );
    const [tick, heading] = isLive ? [exactClock, exactClock] : [period === "24h" ? clock : moment, moment];
    chart.update({
      times: history.times,
      tick,
      heading,
      ...sum(history, chosen?.below ?? [...store.queues.values()], guarantee),
    });
    table.update(branches);
    return chosen?.queue.name ?? "Queues";
  }
  return { element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Queues"), blank, content), update };
}
