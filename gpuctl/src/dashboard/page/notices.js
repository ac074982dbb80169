// Tells the user what the page cannot show: a lost connection, and what they may not read.

import { empty, h } from "./dom.js";
import { exactClock, seconds, sentence } from "./format.js";
import { access, store } from "./store.js";

/** The state of the connection in a word or two, and what to say if it is bad. */
export function connection() {
  const { status, silentSince } = store;
  if (silentSince) {
    const since = exactClock(silentSince.getTime() / 1000);
    return {
      state: "Disconnected",
      alert: `gpuctl dashboard does not answer, so this is the cluster as of ${since}. Start it again, and open its new link.`,
    };
  }
  if (status?.lost) {
    const since = exactClock(seconds(status.lost.since));
    return {
      state: "Cluster lost",
      alert: `Lost the cluster at ${since}, so this may be out of date. Trying again. ${sentence(status.lost.cause)}`,
    };
  }
  const failing = Object.entries(status?.failures ?? {});
  if (failing.length) {
    const names = failing.map(([name]) => name).join(", ");
    return {
      state: "Out of date",
      alert: `Cannot read ${names}, so they may be out of date. Trying again. ${sentence(failing[0][1])}`,
    };
  }
  return { state: !status || Object.values(status.kinds).includes("loading") ? "Loading" : "Live" };
}

/** @param {string[]} names */
const list = (names) => new Intl.ListFormat("en").format(names);

/** What is hidden from this user, or nothing. */
export function hidden() {
  const kinds = Object.entries(store.status?.kinds ?? {});
  const having = (/** @type {Access} */ wanted) => kinds.filter(([, it]) => it === wanted).map(([name]) => name);
  const [forbidden, confined] = [having("forbidden"), having("namespace")];
  if (access("gpujobs") === "unserved")
    return h("p", { class: "notice" }, "This cluster has no GpuJob resource: install the gpujob chart.");
  if (!forbidden.length && !confined.length) return undefined;
  const namespace = store.status?.namespace;
  const isConfined = confined.includes("gpujobs") || confined.includes("pods");
  // Without nodes, the kinds that only describe them are not worth naming.
  const implied =
    access("nodes") === "forbidden" ? ["gputopologies", "resourceslices", "resourceclaims", "namespaces"] : [];
  const names = [...(isConfined ? [] : confined), ...forbidden]
    .filter((it) => !implied.includes(it))
    .map((it) => it.replace("gpuqueues", "queues"));
  const seesNothing = access("gpujobs") === "forbidden" && access("pods") === "forbidden";
  return h(
    "p",
    { class: "notice", id: "hidden" },
    isConfined && h("strong", {}, `You see only the namespace ${namespace}. `),
    seesNothing &&
      h("strong", {}, `You may not read the namespace ${namespace}: name yours with gpuctl dashboard -n. `),
    `Hidden from you: ${list(isConfined ? [...names, "other namespaces' workloads"] : names)}. The role gpujob-cluster-viewer shows them.`,
  );
}

/**
 * What stands in place of a view while one of its kinds is loading, or if the first is hidden.
 * @param {string} what
 * @param {string} role One that may read it.
 * @param {string[]} kinds
 */
export function obstacle(what, role, kinds) {
  if (access(kinds[0]) === "forbidden")
    return empty(`The ${what} are hidden from you`, `You may not list ${kinds[0]}. The role ${role} allows that.`);
  return kinds.some((it) => access(it) === "loading") ? empty(`Reading the ${what}…`) : undefined;
}
