// The figures above the map, and the legend beside it, whose entries pick out a team or a mark.

import { colour } from "../colours.js";
import { figure, h, swatch } from "../dom.js";
import { count, duration, number, percent, sentence } from "../format.js";
import { choice, link, linkWith } from "../route.js";
import { store } from "../store.js";

/** @typedef {ReturnType<typeof import("./cards.js").survey>} Survey */

/** The link's name for holders with no team. No queue or namespace can be called so. */
export const NO_TEAM = "(none)";
const MARKS = /** @type {const} */ ({
  free: "Free",
  idle: "Idle",
  reserved: "Reserved",
  unhealthy: "Unhealthy",
  closed: "Out of service",
  hidden: "Hidden from you",
});

/** @param {Survey} surveyed */
export function figures({ sites, totals, waiting }) {
  const realUse = store.status?.realUse;
  const down = sites.filter((it) => it.isUnhealthy || it.node.problem).length;
  const [isPartial, isMeasured] = [totals.hidden > 0, realUse?.isMeasured];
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
      "Waiting workloads",
      h("a", { href: link("workloads", { state: "Waiting" }) }, number(waiting.workloads)),
      `for ${count(waiting.gpus, "GPU")}`,
    ),
  ];
}

/**
 * @param {Survey} surveyed
 * @param {import("./cards.js").Dimension} dimension
 */
export function legend({ teams, totals }, dimension) {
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
    mark === "idle" && !realUse?.isMeasured ? "–" : number(totals[mark]);
  const idle = !realUse
    ? "No Prometheus was given, so idle cards are not marked. Start the dashboard with --prometheus."
    : sentence(
        realUse.problem ??
          `A held card is idle once it has been under ${percent(realUse.idleBelow)} busy for ${duration(realUse.idleFor)}`,
      );
  return h(
    "section",
    { class: "keys", "aria-label": "Legend" },
    h("h3", {}, "Marks"),
    marks.map((it) => entry("mark", it, h("i", { class: `swatch ${it}` }), MARKS[it], amount(it))),
    h("p", { class: realUse?.problem ? "notice bad" : "faint", id: "idle" }, idle),
    teams.length > 0 && h("h3", {}, `GPUs by ${dimension}`),
    teams.map(([team, cards]) =>
      entry("team", team || NO_TEAM, swatch(colour(dimension, team)), team || `No ${dimension}`, number(cards)),
    ),
  );
}
