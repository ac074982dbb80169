// Draws the report from its data. Users' text reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const { jobs, summary, samples, filled } = JSON.parse(byId("data").textContent);

const ROW = 22; // pixels, as in the style sheet
const ROWS_IN_VIEW = 20;
const TALLEST = 8e6; // pixels; browsers refuse elements much taller
const AXIS = 22;
const CUT_SHORT = ["Preempted", "NodeLost", "TimedOut", "Resized", "BadCard", "Failed"];
const LABELS = {
  Waiting: filled ? "Dropped" : "Waiting",
  Running: filled ? "Placed" : "Running",
  Succeeded: "Succeeded",
  Preempted: "Preempted",
  NodeLost: "Lost a node",
  BadCard: "Hit a bad card",
  Failed: "Failed",
  TimedOut: "Timed out",
  Resized: "Resized",
  NotSubmitted: "Not submitted",
  AlreadyFinished: "Finished before the run",
};

// The x axis is time, or with --fill the number of arrivals. A run that took no time gets a second.
const xEnd = (filled ? jobs.length + 1 : summary.end) || 1;
const wholeCluster = samples.map((sample) => sample.slice(2));
const xs = samples.map(([at], index) => (filled ? index : at));
let view = [0, xEnd];
let listed = [];
let chosen = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
const percent = (part) => `${(100 * part).toFixed(1)}%`;

function duration(seconds, mostUnits = 2) {
  const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
  if (seconds < 60) return `${number(seconds)}s`;
  const parts = [];
  for (const [unit, size] of units.filter(([, size]) => size <= seconds).slice(0, mostUnits)) {
    const count = size === 1 && mostUnits > 2 ? +seconds.toFixed(3) : Math.floor(seconds / size);
    if (count) parts.push(count + unit);
    seconds -= count * size;
  }
  return parts.join("");
}

const instant = (x) => (filled ? number(Math.floor(x)) : duration(x, 4));

// The figures at the top.

function showSummary() {
  const inSlurm = (tally, key) => (tally.slurmWaits ? ` (Slurm: ${duration(tally.slurmWaits[key])})` : "");
  const waits = (tally, key) => (tally.waits ? duration(tally.waits[key]) : "–") + inSlurm(tally, key);
  const cluster = [["Nodes", number(summary.nodes)], ["GPUs", number(summary.gpus)]];
  const figures = filled
    ? [["Placed", number(summary.running)], ["Dropped", number(summary.waiting)],
       ["Allocation", percent(summary.allocation.last)]]
    : [["Time", duration(summary.end)],
       ["Jobs succeeded", `${number(summary.succeeded)} of ${number(summary.jobs)}`],
       ["Left waiting", number(summary.waiting)],
       ["Mean allocation", percent(summary.allocation.mean)], ["Peak", percent(summary.allocation.peak)],
       ["Median wait", waits(summary, "median")], ["Longest wait", waits(summary, "max")],
       ["Evictions", number(summary.evictions)]];
  for (const [name, value] of [...cluster, ...figures]) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  }
  if (filled) return;
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  byId("queues").append(row("th", ["Queue", "Parent", "Jobs", "Waiting", "GPU-hours", "Median wait", "p95 wait",
    "Evictions", "GPUs at the end", "Borrowed", "Fair share"]));
  for (const [name, tally] of Object.entries(summary.queues)) {
    const counts = [tally.jobs, tally.waiting, +tally.gpuHours.toFixed(1)].map(number);
    const last = ["usage", "borrowed", "fairShare"].map((key) => (tally.last ? number(tally.last[key]) : "–"));
    byId("queues").append(row("td", [name, tally.parent ?? "–", ...counts, waits(tally, "median"), waits(tally, "p95"),
      number(tally.evictions), ...last, ...(tally.problems ?? [])]));
  }
}

// The charts.

const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const plotLeft = () => parseFloat(style("names"));
const fraction = (x) => (x - view[0]) / (view[1] - view[0]);

/** The index of the sample in force at x. */
function sampleAt(x) {
  let [low, high] = [0, xs.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (xs[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

/** For each pixel, the mean of one column of the samples over the stretch that the pixel covers. */
function perPixel(column, width) {
  const step = (view[1] - view[0]) / width;
  return Array.from({ length: width }, (_, pixel) => {
    const [from, to] = [view[0] + pixel * step, view[0] + (pixel + 1) * step];
    let sum = 0;
    for (let index = sampleAt(from); index < xs.length && xs[index] < to; index++) {
      sum += samples[index][column] * (Math.min(xs[index + 1] ?? to, to) - Math.max(xs[index], from));
    }
    return sum / step;
  });
}

/** The least of 1, 2, 5, 10, 20 and so on that is at least `least`. */
function round(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
}

function ticks(width) {
  const least = (view[1] - view[0]) / Math.max(2, width / 110);
  let step = round(least);
  if (filled) step = Math.max(1, step);
  else if (least > 86400) step = 86400 * round(least / 86400);
  else if (least > 10) step = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400].find((s) => s >= least);
  const first = Math.ceil(view[0] / step);
  return Array.from({ length: Math.floor(view[1] / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Clears a canvas and draws the x axis. The origin is then the top left corner of the plot. */
function frame(id) {
  const canvas = byId(id);
  const pen = canvas.getContext("2d");
  const [width, height] = [Math.max(1, canvas.clientWidth - plotLeft()), canvas.clientHeight - AXIS];
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(plotLeft(), 0);
  pen.font = "12px system-ui, sans-serif";
  for (const tick of ticks(width)) {
    const x = Math.min(fraction(tick) * width, width - 1);
    pen.fillStyle = style("line");
    pen.fillRect(x, 0, 1, height + 4);
    pen.fillStyle = style("faint");
    const label = instant(tick);
    const size = pen.measureText(label).width;
    pen.fillText(label, Math.min(x - size / 2, width - size), height + 16);
  }
  return { pen, width, height };
}

function chart(id, areaColumn, colour, lineColumn) {
  const { pen, width, height } = frame(id);
  const area = perPixel(areaColumn, width);
  const line = lineColumn ? perPixel(lineColumn, width) : [];
  const top = Math.max(1, ...area, ...line);
  const y = (value) => height - (value / top) * (height - 10);
  const step = Math.max(1, round(top / (height / 30)));
  pen.textAlign = "right";
  for (let value = 0; value <= top * 1.0001; value += step) {
    pen.fillStyle = style("line");
    pen.fillRect(0, y(value), width, 1);
    pen.fillStyle = style("faint");
    pen.fillText(number(value), -6, y(value) + 3);
  }
  pen.fillStyle = style(colour);
  area.forEach((value, x) => pen.fillRect(x, y(value), 1, height - y(value)));
  pen.strokeStyle = style("text");
  pen.beginPath();
  line.forEach((value, x) => pen.lineTo(x, y(value)));
  pen.stroke();
}

function drawCharts() {
  chart("allocation", 2, "Running", 1);
  chart("waiting", 3, "Waiting");
  frame("axis");
}

function zoom(from, to) {
  view = [from, to];
  byId("reset").disabled = from === 0 && to === xEnd;
  drawCharts();
  filter();
}

function listenToPointer(canvas) {
  const width = () => canvas.clientWidth - plotLeft();
  const pixel = (event) => Math.min(Math.max(event.offsetX - plotLeft(), 0), width());
  const toX = (at) => view[0] + (at / width()) * (view[1] - view[0]);
  let anchor = null;
  canvas.onpointerdown = (event) => {
    anchor = pixel(event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const x = toX(pixel(event));
    const [, gpus, allocated, waiting] = samples[sampleAt(x)];
    byId("readout").textContent = `${filled ? "After arrival" : "At"} ${instant(x < 60 ? x : Math.floor(x))}: ` +
      `${number(allocated)} of ${number(gpus)} GPUs, ${number(waiting)} ${LABELS.Waiting.toLowerCase()}`;
    if (anchor === null) return;
    drawCharts();
    const pen = canvas.getContext("2d");
    pen.fillStyle = "#8885";
    pen.fillRect(anchor, 0, pixel(event) - anchor, canvas.clientHeight - AXIS);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const [from, to] = [anchor ?? pixel(event), pixel(event)].sort((a, b) => a - b);
    anchor = null;
    if (event.type === "pointerup" && to - from > 4 && toX(to) - toX(from) >= 0.01) zoom(toX(from), toX(to));
    else drawCharts();
  };
}

// The timeline. Only the rows in view exist as elements.

/** A job's life as [kind, from, to], on the x axis. */
function stretches(job, index) {
  if (job.state === "AlreadyFinished") return [];
  if (filled) return [[job.state, index + 1, job.state === "Running" ? xEnd : index + 1]];
  const found = [];
  let since = job.submitted;
  for (const { start, end, outcome } of job.attempts) {
    if (start > since) found.push(["Waiting", since, start]);
    found.push([outcome ?? "Running", start, end ?? xEnd]);
    since = end;
  }
  if (job.state === "Waiting") found.push(["Waiting", since, xEnd]);
  return found;
}

const entries = jobs.map((job, index) => {
  const life = stretches(job, index);
  const wait = life.reduce((sum, [kind, from, to]) => sum + (kind === "Waiting" ? to - from : 0), 0);
  return { job, life, wait, id: `${job.namespace}/${job.name}` };
});

/** Whether the job is in the chosen queue or below it. Parents may form a cycle. */
function inQueue(job) {
  const path = new Set([""]);
  for (let name = job.queue; name && !path.has(name); name = summary.queues[name]?.parent) path.add(name);
  return path.has(byId("queue").value);
}

/** Narrows the allocation, the waiting jobs and the timeline to the chosen queue. */
function chooseQueue() {
  const changes = samples.map(() => [0, 0]);
  const add = (column, amount, from, to) => {
    changes[sampleAt(from)][column] += amount;
    if (to !== null) changes[sampleAt(to)][column] -= amount;
  };
  for (const { job } of entries.filter(({ job }) => inQueue(job) && job.state !== "NotSubmitted" && job.state !== "AlreadyFinished")) {
    let since = job.submitted;
    for (const { start, end, gpus } of job.attempts) {
      add(1, 1, since, start);
      add(0, gpus, start, end);
      since = end;
    }
    if (job.state === "Waiting") add(1, 1, since, null);
  }
  let sums = [0, 0];
  samples.forEach((sample, index) => {
    sums = sums.map((sum, column) => Math.max(0, sum + changes[index][column]));
    sample.splice(2, 2, ...(byId("queue").value ? sums : wholeCluster[index]));
  });
  zoom(...view);
}

function filter() {
  const words = byId("search").value.trim().toLowerCase();
  const state = byId("state").value;
  const has = (text) => text?.toLowerCase().includes(words);
  const mentions = ({ id, job }) => has(id) || has(job.waiting) || has(job.slurm?.name) ||
    job.attempts.some((attempt) => attempt.workers.some((worker) => has(worker.node)));
  const inState = ({ job, life }) => job.state === state || (CUT_SHORT.includes(state) && life.some(([kind]) => kind === state));
  const inView = ({ life }) => byId("reset").disabled || life.some(([, from, to]) => from <= view[1] && to >= view[0]);
  listed = entries.filter((entry) => (!state || inState(entry)) && inQueue(entry.job) && inView(entry) && (!words || mentions(entry)));
  const key = { wait: (entry) => entry.wait, gpus: (entry) => entry.job.gpus }[byId("order").value];
  if (key) listed.sort((a, b) => key(b) - key(a));
  byId("count").textContent = `${number(listed.length)} of ${number(entries.length)}`;
  byId("spacer").style.height = `${Math.min(listed.length * ROW, TALLEST)}px`;
  byId("timeline").scrollTop = 0;
  drawRows();
}

function drawRows() {
  const { scrollTop, scrollHeight, clientHeight } = byId("timeline");
  const scrolled = Math.min(1, scrollTop / Math.max(1, scrollHeight - clientHeight));
  const first = Math.round(scrolled * Math.max(0, listed.length - ROWS_IN_VIEW));
  byId("rows").replaceChildren(...listed.slice(first, first + ROWS_IN_VIEW).map(row));
}

function row(entry) {
  const track = element("span", "track");
  for (const [kind, from, to] of entry.life) {
    if (to < view[0] || from > view[1]) continue;
    const [left, right] = [Math.max(0, fraction(from)), Math.min(1, fraction(to))];
    const bar = element("span", kind);
    bar.style.left = `min(${100 * left}%, 100% - 2px)`;
    bar.style.width = `${100 * (right - left)}%`;
    bar.title = filled ? LABELS[kind] : `${LABELS[kind]}: ${instant(from)} to ${instant(to)}`;
    track.append(bar);
  }
  const made = element("button", "row", element("span", "name", entry.id), track);
  made.title = entry.id;
  made.setAttribute("aria-pressed", entry === chosen);
  made.onclick = () => {
    chosen = entry;
    for (const other of byId("rows").children) other.setAttribute("aria-pressed", other === made);
    showDetail(entry);
  };
  return made;
}

function showDetail({ id, job }) {
  const submitted = filled ? "" : ` Submitted at ${instant(job.submitted)}.`;
  const parts = [
    element("h3", "", id),
    element("p", "", `${LABELS[job.state]}. GPUs: ${number(job.gpus)}. Queue: ${job.queue}.${submitted}`),
  ];
  if (job.slurm) {
    const { name, partition, state, wait } = job.slurm;
    const facts = [name, partition && `partition ${partition}`, `waited ${duration(wait)}`, state];
    parts.push(element("p", "", `In Slurm: ${facts.filter(Boolean).join(", ")}.`));
  }
  if (job.waiting) parts.push(element("p", "", `Reason: ${job.waiting}`));
  job.attempts.forEach(({ start, end, outcome, cause, workers }, index) => {
    const span = end === null ? `from ${instant(start)}, still running` : `${instant(start)} to ${instant(end)}, ${cause ?? LABELS[outcome].toLowerCase()}`;
    if (!filled) parts.push(element("p", "", `Attempt ${index + 1}: ${span}`));
    const places = workers.map(({ node, cards }, rank) => `${rank}: ${node}${cards.length ? ` [${cards}]` : ""}`);
    parts.push(element("p", "workers", `Ranks, nodes and cards: ${places.join("; ")}`));
  });
  byId("detail").replaceChildren(...parts);
  byId("detail").scrollIntoView({ block: "nearest" });
}

// Start.

const kinds = filled ? ["Running", "Waiting"] : ["Waiting", "Running", "Succeeded", ...CUT_SHORT];
byId("state").append(new Option("Any state", ""), ...kinds.map((kind) => new Option(LABELS[kind], kind)));
byId("queue").append(new Option("All queues", ""), ...Object.keys(summary.queues).map((name) => new Option(name, name)));
byId("queue").hidden = filled;
byId("queue").oninput = chooseQueue;
byId("legend").append(...kinds.map((kind) => element("span", "", element("i", kind), LABELS[kind])));
byId("waiting-label").textContent = `Jobs ${LABELS.Waiting.toLowerCase()}`;
if (filled) document.querySelector("h2").append(" by arrival");
for (const id of ["search", "state", "order"]) byId(id).oninput = filter;
for (const id of ["allocation", "waiting"]) listenToPointer(byId(id));
byId("timeline").onscroll = drawRows;
byId("reset").onclick = () => zoom(0, xEnd);
window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
showSummary();
zoom(0, xEnd);
