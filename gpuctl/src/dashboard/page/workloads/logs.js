// The end of one pod's log, which follows new lines.

import { Remote } from "../api.js";
import { h, select, show } from "../dom.js";
import { sentence } from "../format.js";
import { choice } from "../route.js";

/** A terminal's codes for colours and the cursor. */
const ESCAPES = new RegExp(`${String.fromCharCode(27)}\\[[0-9;?]*[A-Za-z]`, "g");

/**
 * A log as a terminal would leave it: a progress bar that redraws its line shows once.
 * @param {string} text
 */
function plain(text) {
  const lines = text.replace(ESCAPES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export function logsCard() {
  /** @type {Remote<Log>} */
  const remote = new Remote("log", 2000);
  const [pods, containers] = [select("pod", "Pod", { container: null }), select("container", "Container")];
  const [remark, text] = [h("div"), h("pre", { tabindex: 0, role: "region", "aria-label": "Log" })];
  const title = h(
    "div",
    { class: "title" },
    h("h2", {}, "Logs"),
    h("div", { class: "end controls" }, pods.element, containers.element),
  );
  const element = h("section", { class: "card logs", id: "logs" }, title, remark, text);
  /** @type {Log | undefined} */
  let shown;

  /**
   * @param {string} namespace
   * @param {Pod[]} all
   */
  function update(namespace, all) {
    const bound = all.filter((it) => it.node);
    const latest = bound.reduce((most, it) => Math.max(most, it.attempt ?? 0), 0);
    const pod = bound.find((it) => it.name === choice("pod")) ?? bound.find((it) => (it.attempt ?? 0) === latest);
    pods.element.hidden = !pod;
    if (pod) {
      pods.update(
        bound.map((it) => [it.name, (it.attempt ?? 0) < latest ? `${it.name} (attempt ${it.attempt})` : it.name]),
        pod.name,
      );
      remote.want({ namespace, pod: pod.name, ...(choice("container") ? { container: choice("container") } : {}) });
    }
    const log = pod && remote.value;
    containers.element.hidden = !log || log.containers.length < 2;
    if (log) containers.update(log.containers, log.container ?? "");
    const problem = pod ? (remote.error ?? log?.problem) : "it has no pod on a node, and so no logs";
    const extent = log?.isCut
      ? "This is the end of the log. gpuctl logs prints all of it."
      : !log?.text && "The log is empty so far.";
    const note = problem ? sentence(problem) : log ? extent : "Reading the log…";
    show(remark, note && h("p", { class: "faint" }, note));
    text.hidden = !log?.text;
    const [selection, isAtEnd] = [getSelection(), text.scrollTop + text.clientHeight > text.scrollHeight - 24];
    // The window of lines moves, so it is held still for someone who has scrolled up or selected text.
    const isHeld = log && shown && (!isAtEnd || (selection?.type === "Range" && text.contains(selection.anchorNode)));
    if (isHeld || log?.text === shown?.text) return;
    shown = log;
    text.textContent = plain(log?.text ?? "");
    text.scrollTop = text.scrollHeight;
  }
  return { element, update };
}
