// A report as its totals, its chart by day and its table.

import { colour, NEUTRAL } from "../colours.js";
import { figure, h, meter, swatch } from "../dom.js";
import { count, day, duration, number, percent, seconds } from "../format.js";
import { choice } from "../route.js";
import { comparison } from "../table.js";

const DAY = 86_400;
/** The chart by day adds any further names up as others. */
const MAX_SERIES = 10;
export const DIMENSIONS = /** @type {const} */ ({
  queue: "Queue",
  namespace: "Namespace",
  user: "User",
  type: "GPU type",
});
export const TITLES = { ...DIMENSIONS, day: "Day", month: "Month" };

const money = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 }).format;
const [wholeHours, fewHours] = [0, 2].map(
  (it) => new Intl.NumberFormat(undefined, { minimumFractionDigits: it, maximumFractionDigits: it }).format,
);
const named = (/** @type {string | undefined} */ name) => name || "(unknown)";

/** @param {Figures} total */
export function figures(total) {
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
 * @returns {import("../chart.js").Plot}
 */
export function byDay({ report, daily }) {
  const first = seconds(report.since);
  const times = Array.from({ length: (seconds(report.until) - first) / DAY + 1 }, (_, at) => first + at * DAY);
  const groups = [...Map.groupBy(daily, (it) => it[1])].map(([name, rows]) => ({
    name,
    rows,
    all: rows.reduce((sum, it) => sum + it[2], 0),
  }));
  groups.sort((a, b) => b.all - a.all);
  /** @type {(name: string, colour: string, rows: Accounts["daily"]) => import("../chart.js").Plot["series"][0]} */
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
export function breakdown({ by, rows, total }) {
  const most = rows.reduce((max, it) => Math.max(max, it.gpuHours), 0) || 1;
  const hours = most < 100 ? fewHours : wholeHours;
  /** @type {(title: string, of: (row: Row) => number, format?: (value: number) => string) => import("../table.js").Column<Row>} */
  const amount = (title, of, format = hours) => ({
    title,
    width: "112px",
    isNumber: true,
    cell: (it) => format(of(it)),
    order: of,
  });
  /** @type {(title: string, of: (row: Row) => number | null | undefined, format?: (value: number) => string) => import("../table.js").Column<Row>} */
  const ifKnown = (title, of, format = hours) =>
    amount(
      title,
      (it) => of(it) ?? -1,
      (it) => (it < 0 ? "–" : format(it)),
    );
  const realUse = [
    ifKnown("Busy", (it) => it.busyGpuHours),
    ifKnown("Idle", (it) => it.idleGpuHours),
    ifKnown("Not measured", (it) => it.notMeasuredGpuHours),
    ifKnown(
      "Real use",
      (it) => it.busyPercent,
      (it) => percent(it, 100),
    ),
  ];
  /** @type {import("../table.js").Column<Row>[]} */
  const columns = [
    ...by.map((key, at) => ({
      title: TITLES[key],
      width: "minmax(130px, 1.6fr)",
      cell: (/** @type {Row} */ it) => [
        at === 0 && swatch(colour(key, it[key])),
        h(at ? "span" : "b", { title: it[key] }, named(it[key])),
      ],
      order: (/** @type {Row} */ it) => it[key] ?? "",
    })),
    {
      title: "Use",
      width: "minmax(120px, 2fr)",
      cell: (it) => meter({ own: it.guaranteedGpuHours, borrowed: it.borrowedGpuHours }, most),
    },
    amount("GPU-hours", (it) => it.gpuHours),
    { ...amount("Guaranteed", (it) => it.guaranteedGpuHours), colour: "var(--own)" },
    { ...amount("Borrowed", (it) => it.borrowedGpuHours), colour: "var(--borrowed)" },
    amount("Preempted", (it) => it.preemptedGpuHours),
    amount("Failed", (it) => it.failedGpuHours),
    ifKnown("Mean wait", (it) => it.meanWaitSeconds, duration),
    ...(total.cost === undefined ? [] : [amount("Cost", (it) => it.cost ?? 0, money)]),
    ...(total.notMeasuredGpuHours === undefined ? [] : realUse),
    ...(total.idleCost === undefined ? [] : [ifKnown("Idle cost", (it) => it.idleCost, money)]),
  ];
  const chosen = comparison(columns, choice("sort"));
  return { columns, rows: rows.toSorted((a, b) => chosen(a, b) || b.gpuHours - a.gpuHours) };
}
