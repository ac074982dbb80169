// Joins nodes and workloads into what the map shows: whose each card is, and how it is marked.

import { byName } from "../format.js";
import { access, cached, store } from "../store.js";

/** The states of a node that was closed on purpose. Any other that closes it is a fault. */
const PLANNED = ["Cordoned", "Maintenance"];

/** @typedef {"queue" | "namespace" | "user"} Dimension What a team is. */

/**
 * A stretch of a node's cards. Kubernetes does not say which card a pod has, so stretches follow each other.
 * @typedef {object} Run
 * @property {number} cards
 * @property {"used" | "idle" | "free" | "unhealthy" | "closed" | "hidden"} kind
 * @property {string} [team] Empty for a holder that has none.
 * @property {Holding} [holding]
 */

/**
 * @typedef {object} Site
 * @property {GpuNode} node
 * @property {Run[]} runs
 * @property {Record<Run["kind"] | "reserved", number>} totals The used cards include the idle ones.
 * @property {Workload[]} reservedFor
 * @property {boolean} isUnhealthy
 */

/** @param {Holding} holding */
export function workloadOf(holding) {
  return holding.workload === null ? undefined : store.workloads.get(holding.workload);
}

/**
 * A part that is given in bytes or as a MIG profile is not among a workload's `gpus`, and takes up to a card.
 * @param {Workload} workload
 */
function cardsOfWorker({ gpus, workers, share }) {
  if (gpus > 0) return gpus / workers;
  return share ? 1 : 0;
}

const sortedNames = cached((/** @type {string} */ names) => (names ? names.split("\n").sort(byName) : []));

/**
 * @param {GpuNode} node
 * @param {Dimension} dimension
 * @param {Workload[]} reservedFor
 * @returns {Site}
 */
function site(node, dimension, reservedFor) {
  const totals = { used: node.used, idle: 0, free: 0, unhealthy: 0, closed: 0, hidden: 0, reserved: 0 };
  /** @type {Run[]} */
  const runs = [];
  for (const holding of node.holdings) {
    const team = dimension === "namespace" ? holding.namespace : (workloadOf(holding)?.[dimension] ?? "");
    const idle = holding.idle ?? 0;
    totals.idle += idle;
    if (idle < holding.cards) runs.push({ kind: "used", cards: holding.cards - idle, team, holding });
    if (idle > 0) runs.push({ kind: "idle", cards: idle, team, holding });
  }
  // Whole cards come first, so that parts of cards do not push them off the grid.
  const rank = (/** @type {Run} */ run) => `${Number(!Number.isInteger(run.cards))}${run.team}`;
  if (runs.length > 1) runs.sort((a, b) => (rank(a) < rank(b) ? -1 : Number(rank(a) > rank(b))));

  const isShort = node.troubles.some((it) => it.state === "ShortOfCards");
  const isUnhealthy = isShort || (node.problem !== null && !PLANNED.includes(node.problem));
  const seesAll = (/** @type {string} */ kind) => !["namespace", "forbidden"].includes(access(kind));
  const isKnown = seesAll("pods") && (!node.hasSlices || seesAll("resourceclaims"));
  /** @type {[Run["kind"], number][]} */
  const rest = [
    [isKnown ? "free" : "hidden", node.free],
    [isUnhealthy ? "unhealthy" : "closed", node.cards - node.used - node.free],
  ];
  for (const [kind, cards] of rest.filter((it) => it[1] > 1e-4)) {
    runs.push({ kind, cards });
    totals[kind] = cards;
  }
  const wanted = reservedFor.reduce((sum, it) => sum + (it.reservation?.nodes[node.name] ?? 0) * cardsOfWorker(it), 0);
  totals.reserved = Math.min(node.cards, wanted);
  return { node, runs, totals, reservedFor, isUnhealthy };
}

/**
 * Every node in the order of their names, and the sums over all.
 * @param {Dimension} dimension
 */
export function survey(dimension) {
  /** @type {Map<string, Workload[]>} */
  const reservations = new Map();
  const waiting = { workloads: 0, gpus: 0 };
  for (const workload of store.workloads.values()) {
    if (workload.state === "Waiting" && !workload.isSweep) {
      waiting.workloads++;
      waiting.gpus += workload.gpus;
    }
    for (const name of workload.reservation ? Object.keys(workload.reservation.nodes) : []) {
      reservations.set(name, [...(reservations.get(name) ?? []), workload]);
    }
  }
  const nodes = sortedNames([...store.nodes.keys()].join("\n")).flatMap((name) => store.nodes.get(name) ?? []);
  const sites = nodes.map((node) => site(node, dimension, reservations.get(node.name) ?? []));

  const totals = { cards: 0, used: 0, idle: 0, free: 0, unhealthy: 0, closed: 0, hidden: 0, reserved: 0 };
  const kinds = /** @type {const} */ (["used", "idle", "free", "unhealthy", "closed", "hidden", "reserved"]);
  /** @type {Map<string, number>} */
  const teams = new Map();
  for (const it of sites) {
    totals.cards += it.node.cards;
    for (const kind of kinds) totals[kind] += it.totals[kind];
    for (const { team, cards } of it.runs) if (team !== undefined) teams.set(team, (teams.get(team) ?? 0) + cards);
  }
  return { sites, totals, waiting, teams: [...teams].sort(([a], [b]) => Number(!a) - Number(!b) || byName(a, b)) };
}
