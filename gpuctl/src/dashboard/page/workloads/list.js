// All workloads, with a search and filters.

import { colour } from "../colours.js";
import { badge, empty, h, matcher, search, segments, select, show, swatch } from "../dom.js";
import { byName, count, duration, moment, number, seconds } from "../format.js";
import { obstacle } from "../notices.js";
import { choice, link, linkWith, workloadLink } from "../route.js";
import { access, cached, store } from "../store.js";
import { sort, Table } from "../table.js";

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
    for (const { workload, idle } of node.holdings)
      if (workload && idle) all.set(workload, (all.get(workload) ?? 0) + idle);
  }
  return all;
});

/** @param {Workload} workload */
export function idleOf({ namespace, name, state }) {
  return state === "Running" ? (idleCards(store.revisions.nodes).get(`${namespace}/${name}`) ?? 0) : 0;
}

/** What each filter compares. */
const FACETS = /** @type {const} */ ({
  queue: (/** @type {Workload} */ it) => it.queue,
  namespace: (/** @type {Workload} */ it) => it.namespace,
  user: (/** @type {Workload} */ it) => it.user,
  kind: kindOf,
});
const KEYS = /** @type {(keyof FACETS)[]} */ (Object.keys(FACETS));

/** @param {string | undefined} text */
const titled = (text) => h("span", { title: text }, text ?? "–");

/** @type {import("../table.js").Column<Workload>[]} */
const COLUMNS = [
  {
    title: "Name",
    width: "minmax(150px, 2.2fr)",
    cell: (it) => h("b", { title: it.name }, it.name),
    order: (it) => it.name,
  },
  { title: "State", width: "108px", cell: (it) => badge(it.state), order: (it) => it.state },
  { title: "Namespace", width: "minmax(100px, 1fr)", cell: (it) => titled(it.namespace), order: (it) => it.namespace },
  {
    title: "Queue",
    width: "minmax(100px, 1.1fr)",
    cell: (it) => [it.queue && swatch(colour("queue", it.queue)), titled(it.queue)],
    order: (it) => it.queue ?? "",
  },
  { title: "User", width: "minmax(80px, 1fr)", cell: (it) => titled(it.user), order: (it) => it.user ?? "" },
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

/** The rows that the link's choices leave, how many each state would have, and the values for each filter. */
function filter() {
  const [matches, state, sweep, node] = [matcher(choice("q")), choice("state"), choice("sweep"), choice("node")];
  const onNode = new Set(store.nodes.get(node)?.holdings.map((it) => it.workload));
  const facets = KEYS.map((key) => {
    const chosen = choice(key);
    return {
      of: FACETS[key],
      seen: new Set(),
      allowed: chosen && (key === "queue" ? branch(chosen) : new Set([chosen])),
    };
  });
  /** @type {Record<string, number>} */
  const counts = Object.fromEntries(["", ...STATES, "Idle"].map((it) => [it, 0]));
  const rows = [];
  for (const [key, it] of store.workloads) {
    let isIn = (!sweep || it.sweep === sweep) && (!node || onNode.has(key));
    for (const { of, seen, allowed } of facets) {
      const value = of(it) ?? "";
      seen.add(value);
      isIn &&= !allowed || allowed.has(value);
    }
    if (!isIn || !matches(() => `${key} ${it.queue ?? ""} ${it.user ?? ""} ${it.reason ?? ""} ${it.message}`)) continue;
    const isIdle = idleOf(it) > 0;
    counts[""]++;
    counts[it.state]++;
    if (isIdle) counts.Idle++;
    if (!state || state === it.state || (state === "Idle" && isIdle)) rows.push(it);
  }
  rows.sort((a, b) => RANKS[a.state] - RANKS[b.state] || b.created - a.created);
  const values = facets.map(({ seen }) => /** @type {string[]} */ ([...seen].filter(Boolean)).sort(byName));
  return { rows: sort(rows, COLUMNS, choice("sort")), counts, values };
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

  function update() {
    const { workloads, nodes, queues } = store.revisions;
    const { rows, counts, values } = filtered([workloads, nodes, queues, location.hash].join());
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
