// A table that makes elements only for the rows in sight, and that the arrow keys move through.

import { h, show, swatch } from "./dom.js";
import { choice, linkWith } from "./route.js";

/** In pixels, as in base.css. The heading is as high. */
const ROW = 36;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [colour] That of its part of a bar in the same row.
 * @property {string} width A track of a CSS grid.
 * @property {(row: T) => import("./dom.js").Child | import("./dom.js").Child[]} cell
 * @property {(row: T) => string | number} [order] What the column sorts by.
 * @property {boolean} [isNumber]
 */

/** Quicker than a collator by far, which matters for 50,000 rows. */
export const compare = (/** @type {string | number} */ a, /** @type {string | number} */ b) =>
  a < b ? -1 : a > b ? 1 : 0;

/**
 * Compares rows as the link's choice `sort` says: a column's title, with `-` before it for falling order.
 * @template T
 * @param {Column<T>[]} columns
 * @param {string} chosen
 * @returns {(a: T, b: T) => number}
 */
export function comparison(columns, chosen) {
  const order = columns.find((it) => it.title === chosen.replace(/^-/, ""))?.order;
  const sign = chosen.startsWith("-") ? -1 : 1;
  return order ? (a, b) => sign * compare(order(a), order(b)) : () => 0;
}

/** @template T */
export class Table {
  /** @type {T[]} */
  #rows = [];
  /** The key of the row that the arrow keys are at. It follows the row when others come and go. */
  #active = "";
  #scrolled = 0;
  #head = h("div", { class: "head", role: "row", "aria-rowindex": 1 });
  #body = h("div", { role: "rowgroup" });
  #columns;
  #linkOf;
  #isChosen;

  /**
   * @param {string} label
   * @param {Column<T>[]} columns
   * @param {(row: T) => string} [linkOf] Where a row leads. No two lead to the same.
   * @param {(row: T) => boolean} [isChosen]
   */
  constructor(label, columns, linkOf, isChosen) {
    this.#columns = columns;
    this.#linkOf = linkOf;
    this.#isChosen = isChosen;
    this.element = h("div", { class: "table", role: "grid", tabindex: 0, "aria-label": label }, this.#head, this.#body);
    this.element.addEventListener("scroll", () => {
      this.#scrolled = this.element.scrollTop;
      this.#draw();
    });
    this.element.addEventListener("keydown", (event) => this.#press(event));
    this.element.addEventListener("focus", () => this.element.matches(":focus-visible") && this.#move(0));
  }

  /**
   * @param {T[]} rows
   * @param {Column<T>[]} columns
   */
  update(rows, columns = this.#columns) {
    [this.#rows, this.#columns] = [rows, columns];
    this.element.style.setProperty("--columns", columns.map((it) => it.width).join(" "));
    this.element.ariaRowCount = `${rows.length + 1}`;
    this.#body.style.height = `${rows.length * ROW}px`;
    // A browser forgets the position of an element that has left the page.
    if (this.element.scrollTop === 0) this.element.scrollTop = this.#scrolled;
    show(
      this.#head,
      this.#columns.map((column) => this.#heading(column)),
    );
    this.#draw();
  }

  /** @param {Column<T>} column */
  #heading({ title, colour, order, isNumber }) {
    const [rising, falling, chosen] = [title, `-${title}`, choice("sort")];
    const [first, second] = isNumber ? [falling, rising] : [rising, falling];
    const next = chosen === first ? second : chosen === second ? "" : first;
    const direction = chosen === rising ? "ascending" : chosen === falling && "descending";
    const content = order ? h("a", { href: linkWith({ sort: next }) }, title) : title;
    return h(
      "span",
      { role: "columnheader", class: isNumber && "number", "aria-sort": order && direction },
      colour && swatch(colour),
      content,
    );
  }

  /** @param {number} at */
  #keyAt(at) {
    return this.#linkOf?.(this.#rows[at]) ?? `${at}`;
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW) - 4);
    const rows = this.#rows.slice(first, first + Math.ceil(this.element.clientHeight / ROW) + 8);
    const cell = (/** @type {T} */ row) => (/** @type {Column<T>} */ column) => {
      const content = column.cell(row);
      // Text that is too long ends in an ellipsis, and shows whole under the pointer.
      const shown = typeof content === "string" ? h("span", { title: content }, content) : content;
      return h("span", { role: "gridcell", class: column.isNumber && "number" }, shown);
    };
    this.#body.style.paddingTop = `${first * ROW}px`;
    show(
      this.#body,
      rows.map((row, at) => {
        const [href, index] = [this.#linkOf?.(row), first + at + 2];
        const marks = {
          id: `row-${index}`,
          class: this.#keyAt(first + at) === this.#active && "active",
          "aria-rowindex": index,
          "aria-selected": this.#isChosen?.(row),
        };
        return h(
          href ? "a" : "div",
          { role: "row", href, tabindex: href && -1, ...marks },
          this.#columns.map(cell(row)),
        );
      }),
    );
    this.element.setAttribute("aria-activedescendant", this.#body.querySelector(".active")?.id ?? "");
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const page = Math.floor(this.element.clientHeight / ROW) - 2;
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
      event.key
    ];
    if (event.key === "Enter" && event.target === this.element && this.#linkOf && this.#active)
      location.assign(this.#active);
    if (step === undefined) return;
    event.preventDefault();
    this.element.focus();
    this.#move(step);
  }

  /** @param {number} step */
  #move(step) {
    if (!this.#rows.length) return;
    const { element } = this;
    const top = Math.ceil(element.scrollTop / ROW);
    const shown = this.#rows.slice(top, top + Math.ceil(element.clientHeight / ROW));
    const from =
      top +
      Math.max(
        0,
        shown.findIndex((_, at) => this.#keyAt(top + at) === this.#active),
      );
    const to = Math.max(0, Math.min(from + step, this.#rows.length - 1));
    this.#active = this.#keyAt(to);
    this.#scrolled = element.scrollTop = Math.min(
      to * ROW,
      Math.max(element.scrollTop, (to + 2) * ROW - element.clientHeight),
    );
    this.#draw();
  }
}
