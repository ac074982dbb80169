// All workloads, with a search and filters.

import { colour } from "../colours.js";
import { badge, empty, h, matcher, search, segments, select, show, swatch } from "../dom.js";
import { byName, count, duration, moment, number, seconds } from "../format.js";
import { workloadOf } from "../map/cards.js";
import { obstacle } from "../notices.js";
import { choice, link, linkWith, workloadLink } from "../route.js";
import { access, cached, store } from "../store.js";
import { compare, comparison, Table } from "../table.js";

/** With this many workloads, the filters' values are renewed only every few seconds. */
const MANY = 5000;
/** In the order of the list, unless the user sorts it. */
const STATES = ["Running", "Starting", "Waiting", "Suspended", "Failed", "Succeeded"];
const RANKS = Object.fromEntries(STATES.map((state, at) => [state, Math.min(at, STATES.indexOf("Failed"))]));

/** @param {Workload} workload */
export function kindOf({ name, isSweep }) {
  return name.includes("/") ? name.slice(0, name.indexOf("/")) : isSweep ? "sweep" : "gpujob";
}

/** @param {Workload} workload */
export function gpusOf({ gpus, share, workers }) {
  return share && !gpus ? `${workers > 1 ? `${workers} × ` : ""}${share}` : number(gpus);
}

/** How many idle cards each workload holds. */
const idleCards = cached((/** @type {number} */ _revision) => {
  /** @type {Map<string, number>} */
  const all = new Map();
  for (const node of store.nodes.values()) {
    for (const { workload, idle } of node.holdings) {
      if (workload && idle) all.set(workload, (all.get(workload) ?? 0) + idle);
    }
  }
  return all;
});

/** @param {Workload} workload */
export function idleOf({ namespace, name, state }) {
  const isMeasured = state === "Running" && store.status?.realUse;
  return isMeasured ? (idleCards(store.revisions.nodes).get(`${namespace}/${name}`) ?? 0) : 0;
}

/** What each filter compares. */
const FACETS = /** @type {const} */ ({
  queue: (/** @type {Workload} */ it) => it.queue,
  namespace: (/** @type {Workload} */ it) => it.namespace,
  user: (/** @type {Workload} */ it) => it.user,
  kind: kindOf,
});
const KEYS = /** @type {(keyof FACETS)[]} */ (Object.keys(FACETS));

/** @type {import("../table.js").Column<Workload>[]} */
const COLUMNS = [
  {
    title: "Name",
    width: "minmax(150px, 2.2fr)",
    cell: (it) => h("b", { title: it.name }, it.name),
    order: (it) => it.name,
  },
  { title: "State", width: "108px", cell: (it) => badge(it.state), order: (it) => it.state },
  { title: "Namespace", width: "minmax(100px, 1fr)", cell: (it) => it.namespace, order: (it) => it.namespace },
  {
    title: "Queue",
    width: "minmax(100px, 1.1fr)",
    cell: (it) => [it.queue && swatch(colour("queue", it.queue)), h("span", { title: it.queue }, it.queue ?? "–")],
    order: (it) => it.queue ?? "",
  },
  { title: "User", width: "minmax(80px, 1fr)", cell: (it) => it.user ?? "–", order: (it) => it.user ?? "" },
  {
    title: "GPUs",
    width: "76px",
    isNumber: true,
    cell: (it) => (it.isSweep ? "–" : gpusOf(it)),
    order: (it) => it.gpus,
  },
  {
    title: "Age",
    width: "84px",
    isNumber: true,
    cell: (it) => h("span", { title: moment(it.created) }, duration(seconds() - it.created)),
    order: (it) => -it.created,
  },
  {
    title: "Status",
    width: "minmax(200px, 4fr)",
    cell: (it) => [
      idleOf(it) > 0 && h("span", { class: "tag" }, `${number(idleOf(it))} idle`),
      h("span", { class: "faint", title: it.message }, it.message),
    ],
  },
];

/**
 * The names of a queue and of all below it.
 * @param {string} name
 */
function branch(name) {
  const names = new Set([name]);
  for (const parent of names) for (const it of store.queues.values()) if (it.parent === parent) names.add(it.name);
  return names;
}

/** All workloads in the list's order, as of a revision. */
const ordered = { rows: /** @type {Workload[]} */ ([]), revision: 0 };

/**
 * Starts from the last order, since rows that are nearly sorted take a tenth of the time.
 * @param {string} order
 */
function inOrder(order) {
  const rows = ordered.rows.filter((it) => it.revision);
  for (const it of store.workloads.values()) if (it.revision > ordered.revision) rows.push(it);
  const chosen = comparison(COLUMNS, order);
  rows.sort(
    (a, b) => chosen(a, b) || RANKS[a.state] - RANKS[b.state] || b.created - a.created || compare(a.name, b.name),
  );
  Object.assign(ordered, { rows, revision: store.revisions.workloads });
  return rows;
}

/** The rows that the link's choices leave, and how many each state would have. */
function filter() {
  const [matches, state, sweep, node] = [matcher(choice("q")), choice("state"), choice("sweep"), choice("node")];
  const onNode = new Set(store.nodes.get(node)?.holdings.map(workloadOf));
  const tests = KEYS.filter(choice).map((key) => {
    const allowed = key === "queue" ? branch(choice(key)) : new Set([choice(key)]);
    return (/** @type {Workload} */ it) => allowed.has(FACETS[key](it) ?? "");
  });
  if (sweep) tests.push((it) => it.sweep === sweep);
  if (node) tests.push((it) => onNode.has(it));
  if (choice("q"))
    tests.push((it) =>
      matches(() => [`${it.namespace}/${it.name}`, it.queue, it.user, it.reason, it.message].join(" ")),
    );
  const found = tests.reduce((rows, test) => rows.filter(test), inOrder(choice("sort")));
  const idle = found.filter((it) => idleOf(it) > 0);
  /** @type {Record<string, number>} */
  const counts = { "": found.length, ...Object.fromEntries(STATES.map((it) => [it, 0])), Idle: idle.length };
  for (const it of found) counts[it.state]++;
  return { rows: !state ? found : state === "Idle" ? idle : found.filter((it) => it.state === state), counts };
}

/** The values that each filter offers. */
function facets() {
  const all = [...store.workloads.values()];
  return KEYS.map((key) => [...new Set(all.map(FACETS[key]))].flatMap((it) => it || []).sort(byName));
}

/** @returns {View} */
export function workloadsView() {
  const finder = search("Search names, users and messages");
  const filters = KEYS.map((key) => select(key, key[0].toUpperCase() + key.slice(1)));
  const [states, blank, table] = [
    h("div", { class: "toolbar" }),
    h("div"),
    new Table("Workloads", COLUMNS, workloadLink),
  ];
  const toolbar = h(
    "div",
    { class: "toolbar" },
    finder.element,
    filters.map((it) => it.element),
  );
  const filtered = cached((/** @type {string} */ _inputs) => filter());
  const facetsAt = cached((/** @type {number} */ _time) => facets());

  function update() {
    const { workloads, nodes, queues } = store.revisions;
    const { rows, counts } = filtered([workloads, nodes, queues, location.hash].join());
    const values = facetsAt(store.workloads.size < MANY ? workloads : Math.floor(seconds() / 3));
    finder.update();
    filters.forEach((it, at) => it.update([["", "All"], ...values[at]]));
    const shown = Object.entries(counts).filter(
      ([state, amount]) => amount || ["", "Running", "Waiting", choice("state")].includes(state),
    );
    const chips = ["sweep", "node"].map(
      (key) =>
        choice(key) &&
        h(
          "a",
          { class: "button", href: linkWith({ [key]: "" }), title: "Remove this filter" },
          `${key} ${choice(key)} ×`,
        ),
    );
    const isLoading = access("gpujobs") === "loading" || access("pods") === "loading";
    show(
      states,
      segments(
        "state",
        "State",
        shown.map(([state, amount]) => [state, state || "All", h("small", {}, number(amount))]),
        choice("state"),
      ),
      chips,
      h("span", { class: "end faint", id: "count" }, count(rows.length, "workload"), isLoading && " so far"),
    );
    const none = () =>
      store.workloads.size
        ? empty("No workload matches", h("a", { href: link("workloads") }, "Clear the filters"))
        : (obstacle("workloads", "gpujob-viewer", ["gpujobs", "pods"]) ??
          empty("There are no workloads yet", "gpuctl submit starts one."));
    show(blank, !rows.length && none());
    table.element.hidden = !rows.length;
    table.update(rows);
    return "Workloads";
  }
  const card = h("div", { class: "card fill" }, toolbar, states, table.element, blank);
  return { element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Workloads"), card), update };
}
