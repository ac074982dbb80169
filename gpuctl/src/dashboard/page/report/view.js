// The accounting report, as `gpuctl report` adds it up: its figures, charts and table, and its CSV.

import { address, Remote } from "../api.js";
import { Chart } from "../chart.js";
import { empty, h, select, show } from "../dom.js";
import { moment, seconds, sentence } from "../format.js";
import { choice, choiceOf, choose } from "../route.js";
import { cached, store } from "../store.js";
import { Table } from "../table.js";
import { breakdown, byDay, DIMENSIONS, figures, TITLES } from "./figures.js";

const KEYS = /** @type {(keyof DIMENSIONS)[]} */ (Object.keys(DIMENSIONS));

/** @returns {[string, string][]} Numbers of days, and then the months that the accounts keep. */
function periods() {
  const now = new Date();
  const name = new Intl.DateTimeFormat(undefined, { month: "long", year: "numeric", timeZone: "UTC" }).format;
  const months = Array.from(
    { length: 14 },
    (_, back) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)),
  );
  const days = [7, 30, 90, 365].map((it) => [`${it}d`, `Last ${it} days`]);
  return /** @type {[string, string][]} */ ([...days, ...months.map((it) => [it.toISOString().slice(0, 7), name(it)])]);
}

/**
 * @param {string} period
 * @param {string[]} by
 * @param {string} prices
 */
function parameters(period, by, prices) {
  const [year, month] = /^\d{4}-\d\d$/.test(period) ? period.split("-").map(Number) : [];
  const days = year
    ? [
        ["since", `${period}-01`],
        ["until", new Date(Date.UTC(year, month, 0)).toISOString().slice(0, 10)],
      ]
    : [["since", period]];
  // A comma between digits is left in its price, which is then refused: 2,50 must not pass for 2 and 50.
  const each = prices
    .replace(/\s*=\s*/g, "=")
    .split(/[\s;]+|,(?!\d)/)
    .filter(Boolean);
  return [...days, ["by", by.join()], ...each.map((it) => ["price", it])];
}

/** @returns {View} */
export function reportView() {
  /** @type {Remote<Accounts>} */
  const plain = new Remote("report", 60_000);
  /**
   * The same with real use. Prometheus may be slow or silent, so `plain` is shown until this has come.
   * @type {Remote<Accounts>}
   */
  const measured = new Remote("report", 300_000);
  const [periodList, byList, thenList] = [
    select("period", "Period"),
    select("by", "By", { sort: null }),
    select("then", "and", { sort: null }),
  ];
  const prices = h("input", { name: "prices", placeholder: "such as H100=2.50", size: 24, spellcheck: "false" });
  prices.addEventListener("change", () => choose({ prices: prices.value.trim() }));
  const [download, summary, remark, title] = [
    h("span", { class: "end" }),
    h("dl", { class: "figures" }),
    h("div"),
    h("div", { class: "title" }),
  ];
  const chart = new Chart("GPU-hours by day");
  /** @type {Table<Row>} */
  const table = new Table("Report", []);
  const priceField = h("label", { class: "field" }, h("span", {}, "Price of an hour"), prices);
  const toolbar = h(
    "div",
    { class: "toolbar" },
    periodList.element,
    byList.element,
    thenList.element,
    priceField,
    download,
  );
  const content = h(
    "div",
    { class: "view" },
    summary,
    h("section", { class: "card" }, title, chart.element),
    h("div", { class: "card fill" }, table.element),
  );
  const [plotOf, tableOf] = [
    cached(byDay),
    cached((/** @type {Accounts} */ it, /** @type {string} */ _order) => breakdown(it.report)),
  ];

  function update() {
    const [period, by] = [choice("period") || "30d", choiceOf("by", KEYS)];
    const others = /** @type {(keyof TITLES)[]} */ (Object.keys(TITLES)).filter((it) => it !== by);
    const then = choiceOf("then", ["", ...others]);
    periodList.update(periods(), period);
    byList.update(Object.entries(DIMENSIONS), by);
    thenList.update([["", "Nothing else"], ...others.map((it) => [it, TITLES[it]])], then);

    const asked = parameters(period, then ? [by, then] : [by], choice("prices"));
    const [hasPrometheus, withRealUse] = [Boolean(store.status?.realUse), [...asked, ["realUse", "true"]]];
    if (hasPrometheus) measured.want(withRealUse);
    if (!measured.value) plain.want(asked);
    const { value: accounts, error } = measured.value ? measured : plain;
    const hasFailed = Boolean(accounts?.realUseProblem) && accounts?.report.total.notMeasuredGpuHours === undefined;
    if (document.activeElement !== prices) prices.value = choice("prices") || (accounts?.usualPrices.join(" ") ?? "");
    const problem = error ?? accounts?.priceProblem;
    content.hidden = !accounts?.report.rows.length;
    show(
      download,
      accounts &&
        !problem &&
        h(
          "a",
          { class: "button", href: address("report.csv", hasFailed ? asked : withRealUse), download: "" },
          hasFailed ? "Download CSV without real use" : "Download CSV",
        ),
    );
    const absence = () =>
      error
        ? empty("There is no report", sentence(error))
        : accounts
          ? empty(
              "No use is on record for these days",
              "The operator writes the accounts once a minute, while GPUs are in use.",
            )
          : empty("Reading the accounts…");
    const unmeasured = accounts?.realUseProblem;
    const notices = [
      problem && h("p", { class: "notice bad" }, sentence(problem)),
      unmeasured && h("p", { class: "notice" }, `Real use is not known. ${sentence(unmeasured)}`),
      hasPrometheus && !measured.value && h("p", { class: "faint" }, "Reading real use from Prometheus…"),
    ];
    show(remark, content.hidden ? absence() : notices);
    if (!accounts || content.hidden) return "Report";

    const { total, countedUntil } = accounts.report;
    show(summary, figures(total));
    show(
      title,
      h("h2", {}, "GPU-hours by day"),
      h("span", { class: "faint" }, `Days are in UTC. Counted until ${moment(seconds(countedUntil))}.`),
    );
    chart.update(plotOf(accounts));
    const { rows, columns } = tableOf(accounts, choice("sort"));
    table.update(rows, columns);
    return "Report";
  }
  return {
    element: h("div", { class: "view" }, h("h1", { class: "spoken" }, "Report"), toolbar, remark, content),
    update,
  };
}
