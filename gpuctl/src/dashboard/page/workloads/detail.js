// One workload: what it asks for, why it waits, its attempts, pods, logs and Events.

import { Remote } from "../api.js";
import { colour } from "../colours.js";
import { badge, empty, h, show, swatch } from "../dom.js";
import { ago, count, duration, moment, number, seconds, sentence } from "../format.js";
import { obstacle } from "../notices.js";
import { choice, link, linkWith, workloadLink } from "../route.js";
import { access, store } from "../store.js";
import { gpusOf, idleOf, kindOf } from "./list.js";
import { logsCard } from "./logs.js";
import { whyCard } from "./why.js";

/** @typedef {import("../dom.js").Child} Child */

/** How many pods are listed. The list of logs has all. */
const MAX_PODS = 200;

/**
 * @param {string} title
 * @param {...(Child | Child[])} content
 */
function card(title, ...content) {
  return h(
    "section",
    { class: "card", id: title.toLowerCase() },
    h("div", { class: "title" }, h("h2", {}, title)),
    ...content,
  );
}

/**
 * @param {string[]} heading
 * @param {Child[][]} rows
 */
function table(heading, rows) {
  return h(
    "div",
    { class: "rows" },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          heading.map((it) => h("th", {}, it)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            {},
            row.map((it) => h("td", {}, it)),
          ),
        ),
      ),
    ),
  );
}

/** @param {string | null} timestamp */
function when(timestamp) {
  return timestamp ? h("span", { class: "whole", title: moment(seconds(timestamp)) }, ago(seconds(timestamp))) : "–";
}

/** @param {string | null} node */
function nodeLink(node) {
  return node && store.nodes.has(node) ? h("a", { href: link("cluster", { node }) }, node) : (node ?? "–");
}

/**
 * @param {Workload} workload
 * @param {Detail["job"]} job
 */
function facts(workload, job) {
  const { namespace, queue, user, sweep, workers } = workload;
  const asks = job?.roles.map(([role, size, gpus, types]) => {
    const each = Number.isNaN(Number(gpus)) ? gpus : count(Number(gpus), "GPU");
    return h("div", {}, role !== "-" && `${role}: `, `${size} × ${each}`, types !== "-" && ` of ${types}`);
  });
  const jobs = (/** @type {string[]} */ names) =>
    names.map((name) => h("div", {}, h("a", { href: workloadLink({ namespace, name }) }, name)));
  /** @type {[string, Child | Child[]][]} */
  const all = [
    ["Kind", kindOf(workload)],
    ["Namespace", h("a", { href: link("workloads", { namespace }) }, namespace)],
    [
      "Queue",
      queue && [
        swatch(colour("queue", queue)),
        store.queues.has(queue) ? h("a", { href: link("queues", { queue }) }, queue) : queue,
      ],
    ],
    ["User", user && h("a", { href: link("workloads", { user }) }, user)],
    ["Submitted", `${moment(workload.created)}, ${ago(workload.created)}`],
    ["Asks for", asks ?? `${count(workers, "pod")}, ${gpusOf(workload)} GPUs in all`],
    ["Priority", job && `${job.priority}`],
    ["Time limit", job?.timeLimit],
    ["Restarts", job && `${job.restarts} of ${job.maxRestarts}`],
    ["Preempted", job?.preemptions && count(job.preemptions, "time")],
    ["Sweep", sweep && jobs([sweep])],
    ["After", job?.after.length && jobs(job.after)],
    ["Image", job && h("code", {}, [...new Set(job.roles.map((it) => it[4]))].join(", "))],
    ["Command", job?.command && h("code", {}, job.command)],
  ];
  return card(
    "Details",
    h(
      "dl",
      { class: "facts" },
      all.flatMap(([term, text]) => (text ? [h("dt", {}, term), h("dd", {}, text)] : [])),
    ),
  );
}

/** @param {Detail} detail */
function attempts({ attempts, job }) {
  const rows = attempts.toReversed().map(({ number, start, end, nodes, outcome }) => {
    const ran = start && (end || !outcome) ? duration(seconds(end) - seconds(start)) : "–";
    return [
      number,
      when(start),
      h("span", { class: "whole" }, ran),
      nodes || "–",
      outcome || h("span", { class: "faint" }, "under way"),
    ];
  });
  const failure = job?.lastFailure;
  return card(
    "Attempts",
    rows.length
      ? table(["#", "Started", "Ran", "Nodes", "Outcome"], rows)
      : h("p", { class: "faint" }, "It has not had a place yet."),
    failure &&
      h(
        "div",
        { class: "notice bad" },
        h("strong", {}, `Last failure: rank ${failure.rank} of attempt ${failure.attempt}, on ${failure.node}`),
        h("pre", {}, failure.message),
      ),
  );
}

/** @param {Detail} detail */
function pods({ pods }) {
  const rows = pods
    .slice(0, MAX_PODS)
    .map((it) => [
      it.node ? h("a", { href: linkWith({ pod: it.name, container: "" }) }, it.name) : it.name,
      nodeLink(it.node),
      it.state,
    ]);
  const more = pods.length > MAX_PODS && h("p", { class: "faint" }, `And ${number(pods.length - MAX_PODS)} more.`);
  return pods.length > 0 && card("Pods", table(["Pod", "Node", "State"], rows), more);
}

/** @param {Detail} detail */
function events({ events }) {
  if (!events)
    return card(
      "Events",
      h("p", { class: "faint" }, "They are hidden from you: you may not list Events in this namespace."),
    );
  const rows = events.map((it) => [
    when(it.time),
    h("span", { class: it.type === "Warning" ? "whole bad" : "whole" }, it.reason),
    it.message,
  ]);
  return events.length > 0 && card("Events", table(["When", "Reason", "Message"], rows));
}

/** @param {Workload} workload */
function heading(workload) {
  const { namespace, name, state, message, waits, isSweep } = workload;
  const idle = idleOf(workload);
  return [
    h(
      "div",
      { class: "title" },
      h("h1", {}, name),
      badge(state),
      idle > 0 && h("span", { class: "tag" }, `${count(idle, "GPU")} idle`),
      isSweep && h("a", { class: "button end", href: link("workloads", { namespace, sweep: name }) }, "List its jobs"),
      state === "Running" &&
        !isSweep &&
        store.nodes.size > 0 &&
        h("a", { class: "button end", href: link("cluster", { q: `${namespace}/${name}` }) }, "Show on the map"),
    ),
    !waits && message && h("p", { class: "faint" }, sentence(message)),
  ];
}

/**
 * @param {string} namespace
 * @param {string} name
 */
function missing(namespace, name) {
  if (access("gpujobs") === "namespace" && namespace !== store.status?.namespace) {
    return empty(
      `The namespace ${namespace} is hidden from you`,
      "If you may read it, name it with gpuctl dashboard -n.",
    );
  }
  return (
    obstacle("workloads", "gpujob-viewer", ["gpujobs", "pods"]) ??
    empty(`There is no ${name} in the namespace ${namespace}`, "It may have been deleted.")
  );
}

/** @returns {View} */
export function workloadView() {
  /** @type {Remote<Detail>} */
  const remote = new Remote("workload", 5000);
  const [why, logs] = [whyCard(), logsCard()];
  const [head, upper, lower, side] = [
    h("div", { class: "heading" }),
    h("div", { class: "stack" }),
    h("div", { class: "stack" }),
    h("div", { class: "stack" }),
  ];
  const content = h(
    "div",
    { class: "columns" },
    h("div", { class: "stack" }, why.element, upper, logs.element, lower),
    side,
  );
  /** @type {Workload | undefined} */
  let last;

  function update() {
    const [namespace, name] = [choice("namespace"), choice("name")];
    const workload = store.workloads.get(`${namespace}/${name}`);
    const trail = h(
      "p",
      { class: "faint" },
      h("a", { href: link("workloads") }, "Workloads"),
      " / ",
      h("a", { href: link("workloads", { namespace }) }, namespace),
    );
    show(head, trail, workload ? heading(workload) : missing(namespace, name));
    content.hidden = !workload;
    if (!workload) return name;
    if (workload !== last && !remote.isLoading) {
      last = workload;
      remote.expire();
    }
    remote.want({ namespace, name });
    const detail = remote.value;
    why.update(workload);
    logs.element.hidden = !detail || Boolean(workload.isSweep);
    logs.update(namespace, detail?.pods ?? []);
    show(
      upper,
      remote.error && h("p", { class: "notice bad" }, sentence(remote.error)),
      detail && !workload.isSweep && attempts(detail),
    );
    show(lower, detail && events(detail));
    show(side, facts(workload, detail?.job), detail && pods(detail));
    return name;
  }
  return { element: h("div", { class: "page" }, head, content), update };
}
