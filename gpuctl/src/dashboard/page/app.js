// Starts the page, and keeps the view that its link names current.

import { h, show } from "./dom.js";
import { clusterView } from "./map/view.js";
import { connection, hidden } from "./notices.js";
import { queuesView } from "./queues/view.js";
import { reportView } from "./report/view.js";
import { currentView, link } from "./route.js";
import { access, follow, store } from "./store.js";
import { workloadView } from "./workloads/detail.js";
import { workloadsView } from "./workloads/list.js";

const VIEWS = new Map(
  Object.entries({
    cluster: clusterView,
    queues: queuesView,
    workloads: workloadsView,
    workload: workloadView,
    report: reportView,
  }),
);

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = find("main");

/**
 * The views that have been shown. They are kept, so that going back finds a list as it was left.
 * @type {Map<string, View>}
 */
const made = new Map();

function showHeader() {
  const { state, alert } = connection();
  show(find("#server"), store.status?.server);
  show(find("#connection"), h("span", { class: "badge", "data-state": alert ? "Failed" : state }, state));
  show(find("#alerts"), alert && h("p", { class: "notice bad" }, alert), hidden());
  main.classList.toggle("stale", Boolean(alert));
}

function showView() {
  const name = currentView();
  const make = VIEWS.get(name);
  if (!make) {
    if (access("nodes") === "loading") return;
    location.replace(link(access("nodes") === "forbidden" ? "workloads" : "cluster"));
    return;
  }
  const view = made.get(name) ?? make();
  made.set(name, view);
  if (!view.element.isConnected) {
    const hadFocus = main.contains(document.activeElement);
    main.replaceChildren(view.element);
    if (hadFocus) main.focus();
  }
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href")?.startsWith(link(name)) ? "page" : null;
  }
  document.title = `${view.update()} · GpuJob`;
}

let isDue = false;
function refresh() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    showHeader();
    showView();
  });
}

const theme = /** @type {HTMLSelectElement} */ (find("#theme"));
theme.value = document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
theme.addEventListener("change", () => {
  localStorage.setItem("theme", (document.documentElement.style.colorScheme = theme.value));
  refresh();
});

// For renew.js. Storage, unlike a cookie, is not shared with other ports.
localStorage.setItem("token", new URLSearchParams(location.search).get("token") ?? "");

addEventListener("keydown", (event) => {
  const box = main.querySelector("input[type=search]");
  if (event.key === "/" && box instanceof HTMLElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    box.focus();
  }
});
for (const event of ["refresh", "hashchange", "resize"]) addEventListener(event, refresh);
setInterval(refresh, 1000);
follow();
