// The map's canvas, with its scrolling, its pointer and its keys.

import { h, show } from "../dom.js";
import { choice, linkWith } from "../route.js";
import { describe, nodeTip } from "./node.js";
import { inks, Painter } from "./paint.js";

/** @typedef {import("./layout.js").Spot} Spot */

/** Room around the tiles, in pixels. */
const MARGIN = 12;
/** @type {Record<string, [number, number] | undefined>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class MapCanvas {
  /** @type {import("./layout.js").Layout | undefined} */
  #layout;
  /** @type {import("./paint.js").Emphasis | undefined} */
  #emphasis;
  #ink = inks();
  /** All else that the picture depends on, as it was when it was last drawn. */
  #drawn = "";
  /** The node that the keys are at, and the one that the link chose when it was last brought into sight. */
  #cursor = "";
  #revealed = "";
  #canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label":
      "Map of the nodes. The arrow keys move between them, and Enter opens one. The size Table shows them as text.",
  });
  #extent = h("div", { class: "extent" }, this.#canvas);
  #tip = h("div", { class: "tip floating", hidden: true });
  #spoken = h("div", { class: "spoken", "aria-live": "polite" });
  element = h("div", { class: "map", tabindex: -1 }, this.#extent, this.#tip, this.#spoken);

  constructor() {
    const canvas = this.#canvas;
    this.element.addEventListener("scroll", () => this.#draw());
    canvas.addEventListener("pointermove", (event) => this.#point(event));
    canvas.addEventListener("pointerleave", () => (this.#tip.hidden = true));
    canvas.addEventListener("click", (event) => this.#open(this.#spotAt(event)?.site.node.name));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener(
      "focus",
      () => canvas.matches(":focus-visible") && this.#goTo(this.#find(this.#cursor) ?? this.#spots()[0]),
    );
    canvas.addEventListener("blur", () => {
      this.#tip.hidden = true;
      this.#draw();
    });
  }

  /** The width and the height that tiles can take without scrolling. */
  get room() {
    return [this.element.clientWidth - 2 * MARGIN, this.element.clientHeight - 2 * MARGIN];
  }

  /**
   * @param {import("./layout.js").Layout} layout
   * @param {import("./paint.js").Emphasis} emphasis
   */
  update(layout, emphasis) {
    if (layout !== this.#layout || emphasis !== this.#emphasis) this.#drawn = "";
    [this.#layout, this.#emphasis, this.#ink] = [layout, emphasis, inks()];
    this.#extent.style.height = `${layout.height + 2 * MARGIN}px`;
    const chosen = choice("node") !== this.#revealed && this.#find(choice("node"));
    if (chosen) {
      this.#cursor = this.#revealed = chosen.site.node.name;
      this.#reveal(chosen);
    }
    this.#draw();
  }

  #spots() {
    return this.#layout?.tiles.flatMap((it) => it.spots) ?? [];
  }

  /** @param {string} name */
  #find(name) {
    return name ? this.#spots().find((it) => it.site.node.name === name) : undefined;
  }

  #draw() {
    const [canvas, { clientWidth, clientHeight, scrollTop }, ratio] = [this.#canvas, this.element, devicePixelRatio];
    const cursor = canvas.matches(":focus-visible") ? this.#cursor : "";
    const state = [clientWidth, clientHeight, scrollTop, ratio, this.#ink.text, cursor, choice("node")].join();
    const pen = canvas.getContext("2d");
    if (!pen || !this.#layout || !this.#emphasis || state === this.#drawn) return;
    this.#drawn = state;
    [canvas.width, canvas.height, canvas.style.height] = [
      clientWidth * ratio,
      clientHeight * ratio,
      `${clientHeight}px`,
    ];
    pen.setTransform(ratio, 0, 0, ratio, MARGIN * ratio, Math.round((MARGIN - scrollTop) * ratio));
    const painter = new Painter(pen, this.#layout, this.#emphasis, this.#ink);
    painter.paint(scrollTop - MARGIN, scrollTop + clientHeight);
    for (const [name, ink] of [
      [choice("node"), this.#ink.text],
      [cursor, this.#ink.accent],
    ]) {
      const spot = this.#find(name);
      if (spot) painter.ring(spot, ink);
    }
  }

  /** @param {MouseEvent} event */
  #spotAt({ offsetX, offsetY }) {
    if (!this.#layout) return undefined;
    const [x, y, { label, scale, tiles }] = [offsetX - MARGIN, offsetY - MARGIN + this.element.scrollTop, this.#layout];
    const spots = tiles.filter((it) => y >= it.y && y < it.y + it.height).flatMap((it) => it.spots);
    const top = y + (scale.row - scale.cell) / 2;
    return spots.find((it) => x >= it.x - label && x <= it.x + it.width && top >= it.y && top < it.y + scale.row);
  }

  /** @param {PointerEvent} event */
  #point(event) {
    const spot = this.#spotAt(event);
    this.#canvas.style.cursor = spot ? "pointer" : "";
    this.#tip.hidden = true;
    if (spot) this.#showTip(spot, event.clientX, event.clientY);
  }

  /**
   * @param {Spot} spot
   * @param {number} x
   * @param {number} y
   */
  #showTip({ site }, x, y) {
    const tip = this.#tip;
    show(tip, nodeTip(site, this.#emphasis?.dimension ?? "queue"));
    tip.hidden = false;
    tip.style.left = `${Math.min(x + 14, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${y + 14 + tip.offsetHeight < innerHeight ? y + 14 : y - tip.offsetHeight - 22}px`;
  }

  /** @param {string | undefined} node */
  #open(node) {
    location.assign(linkWith({ node }));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [spots, direction] = [this.#spots(), DIRECTIONS[event.key]];
    const from = this.#find(this.#cursor) ?? spots[0];
    if (direction && from) {
      // The nearest node that way, where straying sideways costs more.
      const distance = (/** @type {Spot} */ to) => {
        const [dx, dy] = [to.x - from.x, to.y - from.y];
        const ahead = dx * direction[0] + dy * direction[1];
        return ahead > 1 ? ahead + 4 * Math.abs(direction[0] ? dy : dx) : Infinity;
      };
      this.#goTo(spots.reduce((best, it) => (distance(it) < distance(best) ? it : best), from));
    } else if (event.key === "Home" || event.key === "End") this.#goTo(spots.at(event.key === "Home" ? 0 : -1));
    else if (event.key === "Enter" || event.key === " ") this.#open(from?.site.node.name);
    else if (event.key === "Escape") this.#open(undefined);
    else return;
    event.preventDefault();
  }

  /** @param {Spot | undefined} spot */
  #goTo(spot) {
    if (!spot) return;
    this.#cursor = spot.site.node.name;
    this.#reveal(spot);
    this.#draw();
    const { left, top } = this.#canvas.getBoundingClientRect();
    this.#showTip(spot, left + MARGIN + spot.x + spot.width, top + MARGIN + spot.y - this.element.scrollTop);
    show(this.#spoken, `${spot.site.node.name} in ${spot.tile.name}: ${describe(spot.site)}`);
  }

  /** @param {Spot} spot */
  #reveal({ y }) {
    const { element } = this;
    element.scrollTop = Math.min(y - 3 * MARGIN, Math.max(element.scrollTop, y + 5 * MARGIN - element.clientHeight));
  }
}
