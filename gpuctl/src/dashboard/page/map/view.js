// The cluster: the map of its cards, with its controls.

import { empty, h, matcher, search, segments, select, show } from "../dom.js";
import { obstacle } from "../notices.js";
import { choice, choiceOf, linkWith } from "../route.js";
import { cached, store } from "../store.js";
import { comparison, Table } from "../table.js";
import { MapCanvas } from "./canvas.js";
import { survey } from "./cards.js";
import { layOut, rackLevel } from "./layout.js";
import { NODE_COLUMNS, nodePanel } from "./node.js";
import { figures, legend, NO_TEAM } from "./summary.js";

/** @typedef {import("./cards.js").Site} Site */

const DIMENSIONS = { queue: "Queue", namespace: "Namespace", user: "User" };
const SIZES = { large: "Large", medium: "Medium", small: "Small", table: "Table" };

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
  /** @type {import("./paint.js").Emphasis["includes"]} */
  const isFound = ({ node }, { holding }) =>
    // A workload's whole name must not find those whose names are longer.
    store.workloads.has(query)
      ? holding?.workload === query
      : matches(() => [node.name, node.type, ...node.domains, holding?.workload].join(" "));
  return {
    dimension,
    includes: (site, run) =>
      (!team || run.team === (team === NO_TEAM ? "" : team)) && (!mark || hasMark(site, run)) && isFound(site, run),
  };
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
  /** @type {(nodes: number, level: string, width: number, height: number) => "large" | "medium" | "small"} */
  const largestThatFits = (_nodes, level, width, height) => {
    const { sites } = survey("namespace");
    const fits = (/** @type {"large" | "medium"} */ size) =>
      layOut(sites, store.status?.levels ?? [], level, size, width).height < 2 * height;
    return fits("large") ? "large" : fits("medium") ? "medium" : "small";
  };
  // Trying each size is slow, so the answer is kept while the number of nodes is the same.
  const fitting = cached(largestThatFits);

  function update() {
    const kinds = ["nodes", "pods", "gpujobs", "resourceslices", "resourceclaims", "gputopologies"];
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
    const node = store.nodes.get(choice("node"));
    const chosen = node && all.sites.find((it) => it.node === node);
    finder.update();
    colours.update(Object.entries(DIMENSIONS), dimension);
    groups.update([...levels, "GPU type"], level);
    show(summary, figures(all));
    show(side, chosen && nodePanel(chosen, dimension), legend(all, dimension));

    const wanted = choiceOf("size", ["", "large", "medium", "small", "table"]);
    map.element.hidden = groups.element.hidden = wanted === "table";
    table.element.hidden = wanted !== "table";
    const [width, height] = map.room;
    const size = wanted || fitting(all.sites.length, level, width, height);
    show(sizes, segments("size", "Size", Object.entries(SIZES), size));
    if (size === "table") {
      const isShown = (/** @type {Site} */ site) => site.runs.some((run) => emphasis.includes(site, run));
      table.update(all.sites.filter(isShown).sort(comparison(NODE_COLUMNS, choice("sort"))));
    } else {
      map.update(laidOut(all.sites, levels, level, size, width), emphasis);
    }
    return chosen?.node.name ?? "Cluster";
  }
  return { element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Cluster"), blank, content), update };
}
