// The accounting report, as `gpuctl report` adds it up: its figures, charts and table, and its CSV.

import { address, Remote } from "./api.js";
import { Chart } from "./chart.js";
import { colour, NEUTRAL } from "./colours.js";
import { empty, figure, h, select, show, swatch } from "./dom.js";
import { count, day, duration, moment, number, percent, seconds, sentence } from "./format.js";
import { choice, choiceOf, choose } from "./route.js";
import { cached } from "./store.js";
import { sort, Table } from "./table.js";

const DAY = 86_400;
/** The chart by day adds any further names up as others. */
const MAX_SERIES = 10;
const DIMENSIONS = /** @type {const} */ ({ queue: "Queue", namespace: "Namespace", user: "User", type: "GPU type" });
const KEYS = /** @type {(keyof DIMENSIONS)[]} */ (Object.keys(DIMENSIONS));
const TITLES = { ...DIMENSIONS, day: "Day", month: "Month" };

const money = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const [wholeHours, fewHours] = [0, 2].map(
  (it) => new Intl.NumberFormat(undefined, { minimumFractionDigits: it, maximumFractionDigits: it }).format,
);
const named = (/** @type {string | undefined} */ name) => name || "(unknown)";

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

/** @param {Figures} total */
function figures(total) {
  const lost = total.preemptedGpuHours + total.failedGpuHours;
  return [
    figure("GPU-hours", number(total.gpuHours), ""),
    figure("Borrowed", number(total.borrowedGpuHours), `${percent(total.borrowedGpuHours, total.gpuHours)} of all`),
    figure("Lost to preemption or failure", number(lost), `${percent(lost, total.gpuHours)} of all`),
    figure(
      "Mean wait",
      total.meanWaitSeconds === null ? "–" : duration(total.meanWaitSeconds),
      `over ${count(total.starts, "start")}`,
    ),
    total.cost === undefined
      ? figure("Cost", "–", "needs prices")
      : figure("Cost", number(total.cost), `${number(total.lostCost ?? 0)} of it lost`),
  ];
}

/**
 * @param {Accounts} accounts
 * @returns {import("./chart.js").Plot}
 */
function byDay({ report, daily }) {
  const first = seconds(report.since);
  const times = Array.from({ length: (seconds(report.until) - first) / DAY + 1 }, (_, at) => first + at * DAY);
  const groups = [...Map.groupBy(daily, (it) => it[1])].map(([name, rows]) => ({
    name,
    rows,
    all: rows.reduce((sum, it) => sum + it[2], 0),
  }));
  groups.sort((a, b) => b.all - a.all);
  /** @type {(name: string, colour: string, rows: Accounts["daily"]) => import("./chart.js").Plot["series"][0]} */
  const line = (name, colour, rows) => {
    const values = times.map(() => 0);
    for (const [date, , hours] of rows) values[(seconds(date) - first) / DAY] += hours;
    return { name, colour, values };
  };
  const rest = groups.splice(groups.length > MAX_SERIES + 1 ? MAX_SERIES : groups.length);
  const series = groups.map((it) => line(named(it.name), colour(report.by[0], it.name), it.rows));
  if (rest.length)
    series.push(
      line(
        `${rest.length} others`,
        NEUTRAL,
        rest.flatMap((it) => it.rows),
      ),
    );
  return { times, series, hasBars: true, tick: day, heading: day };
}

/** @param {Accounts["report"]} report */
function breakdown({ by, rows, total }) {
  const most = rows.reduce((max, it) => Math.max(max, it.gpuHours), 0) || 1;
  const part = (/** @type {string} */ kind, /** @type {number} */ hours) =>
    hours > 0 && h("i", { class: kind, style: `width: ${(100 * hours) / most}%` });
  /** @type {(title: string, of: (row: Row) => number, format?: (value: number) => string) => import("./table.js").Column<Row>} */
  const amount = (title, of, format = most < 100 ? fewHours : wholeHours) => ({
    title,
    width: "104px",
    isNumber: true,
    cell: (it) => format(of(it)),
    order: of,
  });
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    ...by.map((key, at) => ({
      title: TITLES[key],
      width: "minmax(130px, 1.2fr)",
      cell: (/** @type {Row} */ it) => [
        at === 0 && swatch(colour(key, it[key])),
        h(at ? "span" : "b", { title: it[key] }, named(it[key])),
      ],
      order: (/** @type {Row} */ it) => it[key] ?? "",
    })),
    {
      title: "Guaranteed and borrowed",
      width: "minmax(170px, 2fr)",
      cell: (it) =>
        h(
          "span",
          { class: "meter", "aria-hidden": true },
          part("own", it.guaranteedGpuHours),
          part("borrowed", it.borrowedGpuHours),
        ),
    },
    amount("GPU-hours", (it) => it.gpuHours),
    amount("Guaranteed", (it) => it.guaranteedGpuHours),
    amount("Borrowed", (it) => it.borrowedGpuHours),
    amount("Preempted", (it) => it.preemptedGpuHours),
    amount("Failed", (it) => it.failedGpuHours),
    amount(
      "Mean wait",
      (it) => it.meanWaitSeconds ?? -1,
      (it) => (it < 0 ? "–" : duration(it)),
    ),
    ...(total.cost === undefined ? [] : [amount("Cost", (it) => it.cost ?? 0, money)]),
  ];
  return {
    columns,
    rows: sort(
      rows.toSorted((a, b) => b.gpuHours - a.gpuHours),
      columns,
      choice("sort"),
    ),
  };
}

/** @returns {View} */
export function reportView() {
  /** @type {Remote<Accounts>} */
  const remote = new Remote("report", 60_000);
  const [periodList, byList, thenList] = [
    select("period", "Period"),
    select("by", "By", { sort: null }),
    select("then", "and", { sort: null }),
  ];
  const prices = h("input", { name: "prices", placeholder: "H100=2.50 A100=1.20", size: 24, spellcheck: "false" });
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
    thenList.update(
      [["", "Nothing else"], ...others.map((it) => /** @type {[string, string]} */ ([it, TITLES[it]]))],
      then,
    );
    if (document.activeElement !== prices) prices.value = choice("prices");

    const asked = parameters(period, then ? [by, then] : [by], choice("prices"));
    remote.want(asked);
    const { value: accounts, error } = remote;
    const problem = error ?? accounts?.priceProblem;
    content.hidden = !accounts?.report.rows.length;
    show(
      download,
      accounts &&
        !problem &&
        h("a", { class: "button", href: address("report.csv", asked), download: "" }, "Download CSV"),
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
    show(remark, content.hidden ? absence() : problem && h("p", { class: "notice bad" }, sentence(problem)));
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
