// Stacked amounts over time, as steps or bars. The pointer and the arrow keys read out each step.

import { h, show, svg, swatch } from "./dom.js";
import { number } from "./format.js";

/**
 * @typedef {object} Plot
 * @property {number[]} times When each step starts. All steps are equally long.
 * @property {{name: string, colour: string, values: number[]}[]} series From the bottom up.
 * @property {{name: string, value: number}} [line]
 * @property {boolean} [hasBars]
 * @property {(time: number) => string} tick
 * @property {number} [stepsToTick]
 * @property {(time: number) => string} heading
 */

/**
 * A round step of which at most four reach `most`.
 * @param {number} most
 */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return power * ([1, 2, 2.5, 5].find((it) => it * power * 4 >= most) ?? 10);
}

/** @param {Pick<Plot, "series" | "line">} plot */
function highest({ series, line }) {
  const totals = (series[0]?.values ?? []).map((_, at) => series.reduce((sum, it) => sum + it.values[at], 0));
  return Math.max(line?.value ?? 0, ...totals) || 1;
}

/**
 * The shapes alone, stretched over the element that holds them.
 * @param {Pick<Plot, "series" | "line" | "hasBars">} plot
 * @param {number} top
 */
export function shapes(plot, top = highest(plot) * 1.05) {
  const steps = plot.series[0]?.values.length ?? 0;
  const [gap, floor] = [plot.hasBars ? 0.12 : 0, new Array(steps).fill(0)];
  const y = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(2);
  const paths = plot.series.map(({ colour, values }) => {
    const boxes = values.map((value, at) => {
      const [low, high] = [floor[at], (floor[at] += value)];
      return value > 0 ? `M${at + gap} ${y(low)}V${y(high)}H${at + 1 - gap}V${y(low)}Z` : "";
    });
    return svg("path", { d: boxes.join(""), style: `fill: ${colour}` });
  });
  const line = plot.line && svg("path", { class: "line", d: `M0 ${y(plot.line.value)}H${steps}` });
  return svg(
    "svg",
    { viewBox: `0 0 ${steps || 1} 100`, preserveAspectRatio: "none", "aria-hidden": true },
    paths,
    line,
  );
}

export class Chart {
  /** @type {Plot | undefined} */
  #plot;
  /**
   * The step that is read out.
   * @type {number | undefined}
   */
  #at;
  #legend = h("div", { class: "legend" });
  #drawing = h("div", { class: "drawing" });
  #readout = h("div", { "aria-live": "polite" });

  /** @param {string} label */
  constructor(label) {
    const name = `${label}. The arrow keys read out each step.`;
    const area = h(
      "div",
      { class: "plot", tabindex: 0, role: "application", "aria-label": name },
      this.#drawing,
      this.#readout,
    );
    this.element = h("div", { class: "chart" }, area, this.#legend);
    const last = () => (this.#plot?.times.length ?? 1) - 1;
    const point = (/** @type {number | undefined} */ at) => {
      this.#at = at === undefined ? at : Math.max(0, Math.min(at, last()));
      this.#readOut();
    };
    area.addEventListener("pointermove", (event) => {
      const { left, width } = area.getBoundingClientRect();
      point(Math.floor(((event.clientX - left) / width) * (last() + 1)));
    });
    area.addEventListener("focus", () => point(this.#at ?? last()));
    for (const event of ["pointerleave", "blur"]) area.addEventListener(event, () => point(undefined));
    area.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      point((this.#at ?? last()) + step);
    });
  }

  /** @param {Plot} plot */
  update(plot) {
    if (plot === this.#plot) return;
    this.#plot = plot;
    const { times, series, line, tick } = plot;
    const step = roundStep(highest(plot));
    const levels = Math.ceil(highest(plot) / step);
    const grid = Array.from({ length: levels + 1 }, (_, at) =>
      h("div", { class: "level", style: `bottom: ${(100 * at) / levels}%` }, h("span", {}, number(at * step))),
    );
    const every = plot.stepsToTick ?? Math.ceil(times.length / 8);
    const left = (/** @type {number} */ at) => `left: ${(100 * (at + 0.5)) / times.length}%`;
    const ticks = times.map(
      (time, at) => at % every === 0 && h("span", { class: "tick", style: left(at) }, tick(time)),
    );
    show(this.#drawing, grid, shapes(plot, step * levels), ticks);
    show(
      this.#legend,
      series.map((it) => h("span", {}, swatch(it.colour), it.name)),
      line && h("span", {}, h("i", { class: "swatch dashes" }), line.name),
    );
    this.#readOut();
  }

  #readOut() {
    const [plot, at] = [this.#plot, this.#at];
    if (!plot || at === undefined || at >= plot.times.length) return show(this.#readout);
    const [left, width] = [(100 * at) / plot.times.length, 100 / plot.times.length];
    const lines = plot.series
      .toReversed()
      .map((it) =>
        h("div", { class: "pair" }, swatch(it.colour), h("span", {}, it.name), h("b", {}, number(it.values[at]))),
      );
    const side = left < 50 ? `left: calc(${left + width}% + 8px)` : `right: calc(${100 - left}% + 8px)`;
    show(
      this.#readout,
      h("div", { class: "cursor", style: `left: ${left}%; width: ${width}%` }),
      h("div", { class: "tip", style: `top: 0; ${side}` }, h("strong", {}, plot.heading(plot.times[at])), lines),
    );
  }
}
