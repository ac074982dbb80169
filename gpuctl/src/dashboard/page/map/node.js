// One node in words: for the pointer, for a screen reader, for its panel and for the table.

import { colour } from "../colours.js";
import { h, swatch } from "../dom.js";
import { count, number, percent } from "../format.js";
import { link, linkWith, workloadLink } from "../route.js";
import { store } from "../store.js";
import { workloadOf } from "./cards.js";

/** @typedef {import("./cards.js").Site} Site */
/** @typedef {import("./cards.js").Dimension} Dimension */

/** How many holders the pointer's tip names. */
const MAX_HOLDERS = 8;

/** @param {Site} site */
function marks({ node, totals }) {
  const counted = [
    totals.idle && `${number(totals.idle)} idle`,
    totals.reserved && `${number(totals.reserved)} reserved`,
  ];
  return [...new Set(node.troubles.map((it) => it.state)), ...counted.flatMap((it) => it || [])];
}

/** @param {Site} site */
export function describe(site) {
  const { node } = site;
  return [`${number(node.used)} of ${number(node.cards)} ${node.type ?? "GPUs"} in use`, ...marks(site)].join(", ");
}

/**
 * A node's holders, with the pods of one workload together.
 * @param {Site} site
 * @param {Dimension} dimension
 */
function holders({ runs }, dimension) {
  /** @type {Map<string, {name: string, workload?: Workload, colour: string, cards: number, idle: number, busy?: number}>} */
  const all = new Map();
  for (const { holding, team, cards, kind } of runs) {
    if (!holding) continue;
    const name = holding.workload ?? `${holding.namespace}/${holding.pod ?? "(a claim with no pod)"}`;
    const holder = all.get(name) ?? {
      name,
      workload: workloadOf(holding),
      colour: colour(dimension, team),
      cards: 0,
      idle: 0,
    };
    if (holding.busy !== undefined)
      holder.busy = ((holder.busy ?? 0) * holder.cards + holding.busy * cards) / (holder.cards + cards);
    holder.cards += cards;
    if (kind === "idle") holder.idle += cards;
    all.set(name, holder);
  }
  return [...all.values()];
}

/**
 * @param {Site} site
 * @param {Dimension} dimension
 */
export function nodeTip(site, dimension) {
  const all = holders(site, dimension);
  const lines = all
    .slice(0, MAX_HOLDERS)
    .map((it) => h("div", { class: "pair" }, swatch(it.colour), h("span", {}, it.name), h("b", {}, number(it.cards))));
  const more = all.length > MAX_HOLDERS && h("p", {}, `and ${all.length - MAX_HOLDERS} more`);
  const reserved = site.reservedFor.map((it) => h("p", {}, `Reserved for ${it.namespace}/${it.name}`));
  return [h("strong", {}, site.node.name), h("p", {}, describe(site)), ...lines, more, ...reserved];
}

/**
 * @param {Site} site
 * @param {Dimension} dimension
 */
export function nodePanel(site, dimension) {
  const { node, reservedFor } = site;
  const place = (store.status?.levels ?? []).flatMap((level, at) => {
    const domain = node.domains[at];
    return domain ? (domain.startsWith(level) ? domain : `${level} ${domain}`) : [];
  });
  const held = holders(site, dimension).map(({ name, workload, colour, cards, idle, busy }) => {
    const facts = [
      workload?.queue ?? "in no queue",
      workload?.user,
      busy !== undefined && `${percent(busy)} busy`,
      idle && `${number(idle)} idle`,
    ];
    return h(
      "li",
      {},
      h(
        "div",
        { class: "pair" },
        swatch(colour),
        workload ? h("a", { href: workloadLink(workload) }, name) : h("span", {}, name),
        h("b", {}, number(cards)),
      ),
      h("small", {}, facts.filter(Boolean).join(" · ")),
    );
  });
  const reserved = reservedFor.map((it) =>
    h(
      "li",
      {},
      h(
        "div",
        { class: "pair" },
        h("i", { class: "swatch reserved" }),
        h("a", { href: workloadLink(it) }, `${it.namespace}/${it.name}`),
      ),
      h(
        "small",
        {},
        `${count(it.reservation?.nodes[node.name] ?? 0, "worker")}, once others have ${it.reservation?.preempts ? "stopped" : "ended"}`,
      ),
    ),
  );
  return h(
    "section",
    { class: "node", "aria-label": `Node ${node.name}` },
    h(
      "div",
      { class: "title" },
      h("h2", {}, node.name),
      h("a", { class: "close", href: linkWith({ node: "" }), "aria-label": "Close" }, "×"),
    ),
    h("p", {}, `${number(node.used)} of ${number(node.cards)} ${node.type ?? "GPUs"} in use`),
    h("p", { class: "faint" }, place.join(" · ")),
    node.troubles.map((it) =>
      h(
        "p",
        { class: `notice ${site.isUnhealthy ? "bad" : ""}` },
        h("strong", {}, it.state),
        it.cause && ` ${it.cause}`,
      ),
    ),
    held.length > 0 && [h("h3", {}, "Held by"), h("ul", {}, held)],
    reserved.length > 0 && [h("h3", {}, "Reserved for"), h("ul", {}, reserved)],
    held.length > 0 && h("p", {}, h("a", { href: link("workloads", { node: node.name }) }, "List these workloads")),
  );
}

/** @type {import("../table.js").Column<Site>[]} */
export const NODE_COLUMNS = [
  { title: "Node", width: "minmax(120px, 2fr)", cell: (it) => h("b", {}, it.node.name), order: (it) => it.node.name },
  { title: "Place", width: "minmax(90px, 2fr)", cell: (it) => it.node.domains.filter(Boolean).join(" / ") },
  { title: "Type", width: "minmax(80px, 2fr)", cell: (it) => it.node.type, order: (it) => it.node.type ?? "" },
  { title: "Cards", width: "68px", isNumber: true, cell: (it) => it.node.cards, order: (it) => it.node.cards },
  { title: "Used", width: "68px", isNumber: true, cell: (it) => number(it.node.used), order: (it) => it.node.used },
  {
    title: "Free",
    width: "68px",
    isNumber: true,
    cell: (it) => (it.totals.hidden ? "?" : number(it.node.free)),
    order: (it) => it.node.free,
  },
  {
    title: "Teams",
    width: "minmax(90px, 2fr)",
    cell: (it) => [...new Set(it.runs.flatMap((run) => run.team || []))].join(", "),
  },
  {
    title: "Marks",
    width: "minmax(90px, 2fr)",
    cell: (it) => h("span", { class: it.isUnhealthy && "bad" }, marks(it).join(", ")),
  },
];
