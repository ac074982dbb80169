// Why a workload waits, and what would let it run: the answer of `gpuctl why`.

import { Remote } from "../api.js";
import { h, show } from "../dom.js";
import { ago, duration, moment, seconds, sentence } from "../format.js";

/** Someone who comes back after this many seconds gets a new answer. */
const ABSENCE = 60;
/** After one renewal, a start must be this many seconds ahead to cause another: one that is always near would loop. */
const MIN_LEAD = 60;

/** @param {Why} why */
function start({ expectedStart, reserved, remedies }) {
  if (!expectedStart) return remedies ? "Not known: no time limit that is set lets it start." : "Not known.";
  const time = seconds(expectedStart);
  if (time <= seconds()) return `It was expected by ${moment(time)}, which has passed.`;
  const proviso = reserved
    ? "Nodes are reserved for it."
    : "That is if jobs run to their time limits, and none goes before it.";
  return [h("b", {}, `By ${moment(time)}`), `, in ${duration(time - seconds())}. ${proviso}`];
}

/** @param {Why} why */
function remedies({ remedies, advice, note }) {
  if (!remedies)
    return [
      advice && h("p", {}, `May help: ${advice}.`),
      note && h("p", { class: "faint" }, `No change was tried: ${note}.`),
    ];
  if (!remedies.length) return "No single change that was tried.";
  const item = (/** @type {typeof remedies[0]} */ { change, preempts }) => {
    const victims = preempts.length > 2 ? `${preempts.length} workloads` : preempts.join(" and ");
    return h(
      "li",
      {},
      h("code", {}, change),
      victims && h("span", { class: "faint", title: preempts.join("\n") }, ` preempts ${victims}`),
    );
  };
  return h("ul", { class: "remedies" }, remedies.map(item));
}

export function whyCard() {
  /**
   * A replay reads the whole cluster, so it is repeated only for a new reason, a start that has passed, or on request.
   * @type {Remote<Why>}
   */
  const remote = new Remote("why", Infinity);
  const [body, again] = [h("dl", { class: "facts" }), h("button", { class: "end" })];
  const age = h("span", { class: "faint" });
  const element = h(
    "section",
    { class: "card why", id: "why" },
    h("div", { class: "title" }, h("h2", {}, "Why it waits"), age, again),
    body,
  );
  again.addEventListener("click", () => {
    remote.expire();
    dispatchEvent(new Event("refresh"));
  });

  let lastShown = 0;
  /** @type {Why | undefined} The last answer that was renewed because its start had passed. */
  let outdated;

  function renewIfStartHasPassed() {
    const why = remote.value;
    if (!why) outdated = undefined;
    if (!why?.expectedStart || why === outdated) return;
    const time = seconds(why.expectedStart);
    if (time > seconds() || time - remote.time <= (outdated ? MIN_LEAD : 0)) return;
    outdated = why;
    remote.expire();
  }

  /** @param {Workload} workload */
  function update({ namespace, name, waits, reason, message, created }) {
    element.hidden = !waits;
    if (!waits) return;
    if (seconds() - lastShown > ABSENCE) remote.expire();
    lastShown = seconds();
    renewIfStartHasPassed();
    remote.want({ namespace, name, state: `${created} ${reason}` });
    const why = remote.value;
    const place = why?.place ?? why?.placeInNamespace;
    const among = why?.place ? "" : " of this namespace's jobs";
    /** @type {(term: string, text: import("../dom.js").Child | import("../dom.js").Child[]) => Node[]} */
    const fact = (term, text) => [h("dt", {}, term), h("dd", {}, text)];
    const cure = why && (why.remedies || why.advice || why.note) ? fact("Runs now", remedies(why)) : [];
    show(age, why && `Worked out ${ago(remote.time)}`);
    show(again, remote.isLoading ? "Checking…" : "Check again");
    show(
      body,
      fact("Blocked by", [
        reason && h("span", { class: "tag" }, reason),
        message ? sentence(message) : "The operator has not seen it yet.",
      ]),
      place ? fact("In the queue", `Number ${place}${among} in ${why?.queue ?? "its queue"}.`) : [],
      why?.isWaiting ? [...fact("Starts", start(why)), ...cure] : [],
      !why && !remote.error
        ? fact("Runs now", h("span", { class: "faint" }, "Trying changes on a copy of the cluster…"))
        : [],
      remote.error ? fact("Not tried", sentence(remote.error)) : [],
    );
  }
  return { element, update };
}
