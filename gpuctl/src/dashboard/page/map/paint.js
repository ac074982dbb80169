// Draws the part of the map that is in sight.

import { colour } from "../colours.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { LETTER } from "./layout.js";

/** @typedef {import("./cards.js").Run} Run */
/** @typedef {import("./layout.js").Spot} Spot */
/** @typedef {import("./layout.js").Layout} Layout */

/**
 * What stands out. The rest is faded.
 * @typedef {object} Emphasis
 * @property {import("./cards.js").Dimension} dimension
 * @property {(site: import("./cards.js").Site, run: Run) => boolean} includes
 */

const INKS = /** @type {const} */ (["text", "faint", "inset", "line", "free", "bad", "warn", "accent"]);
const FADED = 0.14;

/** The theme's colours, which a canvas cannot take from variables. */
export function inks() {
  const probe = document.body.appendChild(h("i"));
  const pairs = INKS.map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return /** @type {Record<typeof INKS[number], string>} */ (Object.fromEntries(pairs));
}

/**
 * Nodes' names tend to differ at their ends.
 * @param {string} text
 * @param {number} width
 */
function endOf(text, width) {
  const letters = Math.floor(width / LETTER);
  return text.length > letters ? `…${text.slice(text.length - letters + 1)}` : text;
}

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Layout} layout
   * @param {Emphasis} emphasis
   * @param {ReturnType<typeof inks>} ink
   */
  constructor(pen, layout, emphasis, ink) {
    this.pen = pen;
    this.layout = layout;
    this.emphasis = emphasis;
    this.ink = ink;
  }

  /**
   * @param {number} top
   * @param {number} bottom
   */
  paint(top, bottom) {
    const isInSight = (/** @type {import("./layout.js").Box} */ it) => it.y < bottom && it.y + it.height > top - 8;
    for (const tile of this.layout.tiles.filter(isInSight)) {
      this.#tile(tile);
      this.pen.font = "11px ui-monospace, Menlo, Consolas, monospace";
      for (const spot of tile.spots) if (isInSight(spot)) this.#node(spot);
    }
  }

  /**
   * A ring around a node.
   * @param {Spot} spot
   * @param {string} ink
   */
  ring({ x, y, width, height }, ink) {
    const {
      pen,
      layout: { label },
    } = this;
    Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, lineWidth: 2 });
    pen.beginPath();
    pen.roundRect(x - label - (label ? 5 : 2), y - 2, width + label + (label ? 8 : 4), height + 4, 3);
    pen.stroke();
  }

  /** @param {import("./layout.js").Tile} tile */
  #tile({ x, y, width, height, name, above, spots }) {
    const {
      pen,
      ink,
      layout: {
        scale: { padding, heading },
        label,
      },
    } = this;
    Object.assign(pen, { globalAlpha: 1, fillStyle: ink.inset });
    pen.beginPath();
    pen.roundRect(x, y, width, height, heading ? 6 : 1);
    pen.fill();
    if (!heading) return;
    const sum = (/** @type {"used" | "cards"} */ key) => spots.reduce((all, it) => all + it.site.node[key], 0);
    const [line, room] = [y + padding + 11, width - 2 * padding - (label ? 36 : 0)];
    const title = endOf(name, room);
    Object.assign(pen, { fillStyle: ink.text, font: `600 ${label ? 12 : 11}px Inter, system-ui, sans-serif` });
    pen.fillText(title, x + padding, line, room);
    if (!label) return;
    const taken = pen.measureText(title).width + 6;
    Object.assign(pen, { fillStyle: ink.faint, font: "11px Inter, system-ui, sans-serif" });
    if (room - taken > 4 * LETTER) pen.fillText(endOf(above, room - taken), x + padding + taken, line);
    const share = percent(sum("used"), sum("cards"));
    pen.fillText(share, x + width - padding - pen.measureText(share).width, line);
  }

  /** @param {Spot} spot */
  #node(spot) {
    const {
      pen,
      ink,
      emphasis,
      layout: {
        scale: { gap },
        label,
      },
    } = this;
    const { site, x, y, width, height } = spot;
    const pitch = (width + gap) / Math.max(site.node.cards, 1);
    let [from, standsOut] = [0, false];
    for (const run of site.runs) {
      const isIncluded = emphasis.includes(site, run);
      const to = Math.min(from + run.cards, site.node.cards);
      standsOut ||= isIncluded;
      // Cells with no gap are drawn as one.
      while (to - from > 1e-4) {
        const card = Math.floor(from + 1e-4);
        const end = gap && pitch > 2 * gap ? Math.min(to, card + 1) : to;
        pen.globalAlpha = isIncluded ? 1 : FADED;
        this.#cell(run, x + card * pitch + (from - card) * (pitch - gap), y, (end - from) * (pitch - gap), height);
        from = end;
      }
    }
    pen.globalAlpha = standsOut ? 1 : FADED * 2;
    if (site.totals.reserved) {
      const reserved = Math.ceil(site.totals.reserved) * pitch - gap;
      Object.assign(pen, { strokeStyle: ink.warn, lineWidth: label ? 2 : 1 });
      const margin = label ? 1 : gap - 0.5;
      pen.fillStyle = ink.warn;
      if (!label) pen.fillRect(x + width, y - gap, 3, height + 2 * gap);
      pen.strokeRect(x + width - reserved - margin, y - margin, reserved + 2 * margin, height + 2 * margin);
    }
    pen.fillStyle = site.isUnhealthy ? ink.bad : ink.faint;
    if (label) pen.fillText(endOf(site.node.name, label - 6), x - label, y + height - 3);
    // Its cards may all be held still.
    if (site.isUnhealthy) pen.fillRect(x - (label ? label + 6 : gap + 2), y, 2, height);
  }

  /**
   * Each mark has a shape as well as a colour, where the cell is large enough.
   * @param {Run} run
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   */
  #cell({ kind, team }, x, y, width, height) {
    const { pen, ink } = this;
    const own =
      kind === "used" || kind === "idle"
        ? colour(this.emphasis.dimension, team)
        : kind === "unhealthy"
          ? ink.bad
          : ink.free;
    const [alpha, isLarge] = [pen.globalAlpha, height > 6 && width > 4];
    Object.assign(pen, {
      fillStyle: !isLarge && kind === "closed" ? ink.faint : own,
      globalAlpha: kind === "idle" || kind === "hidden" ? alpha * 0.25 : alpha,
    });
    pen.fillRect(x, y, width, height);
    if (!isLarge || kind === "used" || kind === "free") return;
    Object.assign(pen, {
      globalAlpha: alpha,
      lineWidth: 1.5,
      strokeStyle: kind === "unhealthy" ? "#fff" : kind === "closed" ? ink.faint : own,
    });
    if (kind === "idle" || kind === "hidden") return pen.strokeRect(x + 0.75, y + 0.75, width - 1.5, height - 1.5);
    const [left, right, top, bottom] = [x + width / 4, x + (3 * width) / 4, y + height / 4, y + (3 * height) / 4];
    pen.stroke(
      new Path2D(
        `M${left} ${bottom}L${right} ${top}${kind === "unhealthy" ? `M${left} ${top}L${right} ${bottom}` : ""}`,
      ),
    );
  }
}
