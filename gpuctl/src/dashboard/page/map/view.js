// The cluster: its figures, the map of its cards, and a legend that picks out a team or a mark.

import { colour } from "../colours.js";
import { empty, figure, h, matcher, search, segments, select, show, swatch } from "../dom.js";
import { count, duration, number, percent, sentence } from "../format.js";
import { obstacle } from "../notices.js";
import { choice, choiceOf, link, linkWith } from "../route.js";
import { cached, store } from "../store.js";
import { sort, Table } from "../table.js";
import { MapCanvas } from "./canvas.js";
import { survey } from "./cards.js";
import { layOut, rackLevel } from "./layout.js";
import { NODE_COLUMNS, nodePanel } from "./node.js";

/** @typedef {import("./cards.js").Site} Site */
/** @typedef {ReturnType<typeof survey>} Survey */

/** The link's name for holders with no team. No queue or namespace can be called so. */
const NO_TEAM = "(none)";
const MARKS = /** @type {const} */ ({
  free: "Free",
  idle: "Idle",
  reserved: "Reserved",
  unhealthy: "Unhealthy",
  closed: "Out of service",
  hidden: "Hidden from you",
});

/**
 * @param {import("./cards.js").Dimension} dimension
 * @param {string} team
 * @param {string} mark
 * @param {string} query
 * @returns {import("./paint.js").Emphasis}
 */
function emphasise(dimension, team, mark, query) {
  const matches = matcher(query);
  /** @type {import("./paint.js").Emphasis["includes"]} */
  const hasMark = (site, run) =>
    mark === "reserved" ? site.totals.reserved > 0 : mark === "unhealthy" ? site.isUnhealthy : run.kind === mark;
  return {
    dimension,
    includes: (site, run) =>
      (!team || run.team === (team === NO_TEAM ? "" : team)) &&
      (!mark || hasMark(site, run)) &&
      matches(() => [site.node.name, site.node.type, ...site.node.domains, run.holding?.workload].join(" ")),
  };
}

/** @param {Survey} surveyed */
function figures({ sites, totals, waiting }) {
  const realUse = store.status?.realUse;
  const down = sites.filter((it) => it.isUnhealthy || it.node.problem).length;
  const [isPartial, isMeasured] = [totals.hidden > 0, realUse && !realUse.problem];
  const unmeasured = realUse ? "not measured" : "needs --prometheus";
  return [
    figure(
      isPartial ? "In use by you" : "In use",
      number(totals.used),
      `${percent(totals.used, totals.cards)} of ${count(totals.cards, "GPU")}`,
    ),
    figure(
      "Free",
      isPartial ? "?" : number(totals.free),
      isPartial ? "others' pods are hidden" : `on ${count(sites.filter((it) => it.node.free > 0).length, "node")}`,
    ),
    figure(
      "Held but idle",
      isMeasured ? number(totals.idle) : "–",
      isMeasured ? `${percent(totals.idle, totals.used)} of those in use` : unmeasured,
    ),
    figure(
      "Unavailable",
      number(totals.unhealthy + totals.closed),
      `${number(down)} of ${count(sites.length, "node")} affected`,
    ),
    figure(
      "Waiting",
      h("a", { href: link("workloads", { state: "Waiting" }) }, number(waiting.workloads)),
      `workloads, for ${count(waiting.gpus, "GPU")}`,
    ),
  ];
}

/**
 * @param {Survey} surveyed
 * @param {import("./cards.js").Dimension} dimension
 */
function legend({ teams, totals }, dimension) {
  /** @type {(key: string, value: string, icon: Node, label: string, amount: string) => Node} */
  const entry = (key, value, icon, label, amount) => {
    const isChosen = choice(key) === value;
    const href = linkWith({ [key]: isChosen ? "" : value });
    return h("a", { class: "pair", href, "aria-current": isChosen }, icon, h("span", {}, label), h("b", {}, amount));
  };
  const realUse = store.status?.realUse;
  const marks = /** @type {(keyof MARKS)[]} */ (Object.keys(MARKS)).filter(
    (it) => it !== (totals.hidden ? "free" : "hidden"),
  );
  const amount = (/** @type {keyof MARKS} */ mark) =>
    mark === "idle" && (!realUse || realUse.problem) ? "–" : number(totals[mark]);
  const idle = !realUse
    ? "No Prometheus was given, so idle cards are not marked. Start the dashboard with --prometheus."
    : sentence(
        realUse.problem ??
          `A held card is idle once it has been under ${percent(realUse.idleBelow)} busy for ${duration(realUse.idleFor)}`,
      );
  return h(
    "section",
    { class: "keys", "aria-label": "Legend" },
    teams.length > 0 && h("h3", {}, `GPUs by ${dimension}`),
    teams.map(([team, cards]) =>
      entry("team", team || NO_TEAM, swatch(colour(dimension, team)), team || `No ${dimension}`, number(cards)),
    ),
    h("h3", {}, "Marks"),
    marks.map((it) => entry("mark", it, h("i", { class: `swatch ${it}` }), MARKS[it], amount(it))),
    h("p", { class: realUse?.problem ? "notice bad" : "faint", id: "idle" }, idle),
  );
}

/** @returns {View} */
export function clusterView() {
  const [finder, colours, groups] = [
    search("Find a node or workload"),
    select("colour", "Colour by", { team: null }),
    select("group", "Group by"),
  ];
  const [map, summary, sizes, side, blank] = [
    new MapCanvas(),
    h("dl", { class: "figures" }),
    h("div", { class: "end" }),
    h("aside", { class: "card" }),
    h("div"),
  ];
  const table = new Table(
    "Nodes",
    NODE_COLUMNS,
    (it) => linkWith({ node: it.node.name }),
    (it) => it.node.name === choice("node"),
  );
  const toolbar = h("div", { class: "toolbar" }, finder.element, colours.element, groups.element, sizes);
  const content = h(
    "div",
    { class: "view" },
    summary,
    h("div", { class: "beside" }, h("div", { class: "card fill" }, toolbar, map.element, table.element), side),
  );

  const surveyed = cached((/** @type {import("./cards.js").Dimension} */ dimension, /** @type {string} */ _revisions) =>
    survey(dimension),
  );
  const [emphasised, rackOf, laidOut] = [cached(emphasise), cached(rackLevel), cached(layOut)];
  /** The largest size that needs little scrolling. It is kept while the number of nodes is, since trying each is slow. */
  const fitting = cached(
    (
      /** @type {number} */ _nodes,
      /** @type {string} */ level,
      /** @type {number} */ width,
      /** @type {number} */ height,
    ) => {
      const { sites } = survey("namespace");
      const fits = (/** @type {"large" | "medium"} */ size) =>
        layOut(sites, store.status?.levels ?? [], level, size, width).height < 2 * height;
      return /** @type {const} */ (["large", "medium"]).find(fits) ?? "small";
    },
  );

  function update() {
    const kinds = ["nodes", "pods", "resourceslices", "resourceclaims", "gputopologies"];
    const hindrance =
      obstacle("nodes", "gpujob-cluster-viewer", kinds) ??
      (store.nodes.size ? undefined : empty("No node has GPUs", "gpuctl doctor tells why."));
    show(blank, hindrance);
    content.hidden = Boolean(hindrance);
    if (hindrance || !store.status) return "Cluster";

    const [{ levels }, { nodes, workloads, status }] = [store.status, store.revisions];
    const dimension = choiceOf("colour", ["queue", "namespace", "user"]);
    const all = surveyed(dimension, [nodes, workloads, status].join());
    const emphasis = emphasised(dimension, choice("team"), choice("mark"), choice("q"));
    const level = choiceOf("group", [rackOf(all.sites, levels) ?? "GPU type", ...levels, "GPU type"]);
    const chosen = all.sites.find((it) => it.node.name === choice("node"));
    finder.update();
    colours.update(
      [
        ["queue", "Queue"],
        ["namespace", "Namespace"],
        ["user", "User"],
      ],
      dimension,
    );
    groups.update([...levels, "GPU type"], level);
    show(summary, figures(all));
    show(side, chosen && nodePanel(chosen, dimension), legend(all, dimension));

    const wanted = choiceOf("size", ["", "large", "medium", "small", "table"]);
    map.element.hidden = groups.element.hidden = wanted === "table";
    table.element.hidden = wanted !== "table";
    const [width, height] = map.room;
    const size = wanted || fitting(all.sites.length, level, width, height);
    show(
      sizes,
      segments(
        "size",
        "Size",
        [
          ["large", "Large"],
          ["medium", "Medium"],
          ["small", "Small"],
          ["table", "Table"],
        ],
        size,
      ),
    );
    if (size === "table") {
      const isShown = (/** @type {Site} */ site) => site.runs.some((run) => emphasis.includes(site, run));
      table.update(sort(all.sites.filter(isShown), NODE_COLUMNS, choice("sort")));
    } else {
      map.update(laidOut(all.sites, levels, level, size, width), emphasis);
    }
    return chosen?.node.name ?? "Cluster";
  }
  return { element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Cluster"), blank, content), update };
}
