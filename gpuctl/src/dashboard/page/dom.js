// Builds elements. Text from the cluster only ever becomes text nodes and attributes' values.

import { choice, choose, linkWith } from "./route.js";

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes One that is false or absent is left out. */

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The page's content security policy allows styles only this way.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  const present = children.flat().filter((it) => it || it === 0);
  return present.map((it) => (it instanceof Node ? it : new Text(`${it}`)));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) setAttribute(element, name, `${value}`);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives `parent` these children by changing those that it has, so that focus, selection and scrolling last.
 * Listeners are not carried over, so what is shown this way acts only through links.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function show(parent, ...children) {
  const [wanted, present] = [nodes(children), [...parent.childNodes]];
  present.slice(wanted.length).forEach((it) => it.remove());
  for (const [at, node] of wanted.entries()) {
    const old = present[at];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) continue;
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!(node instanceof Element)) old.nodeValue = node.nodeValue;
    else update(/** @type {HTMLElement} */ (old), node);
  }
}

/**
 * @param {HTMLElement} old
 * @param {Element} wanted
 */
function update(old, wanted) {
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  show(old, [...wanted.childNodes]);
}

/**
 * A list whose value is one of the link's choices.
 * @param {string} key
 * @param {string} label
 * @param {Record<string, null>} resets The choices that a change makes void.
 */
export function select(key, label, resets = {}) {
  const input = h("select", { name: key });
  const element = h("label", { class: "field" }, h("span", {}, label), input);
  input.addEventListener("change", () => choose({ ...resets, [key]: input.value }));
  /**
   * @param {(string | string[])[]} options Each a value, or a value and its text.
   * @param {string} chosen
   */
  const update = (options, chosen = choice(key)) => {
    const pairs = options.map((it) => (typeof it === "string" ? [it, it] : it));
    if (!pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
    const signature = JSON.stringify([pairs, chosen]);
    // Setting the value of an open list would move its highlight.
    if (input.dataset.shown === signature) return;
    show(
      input,
      pairs.map(([value, text]) => h("option", { value }, text)),
    );
    [input.value, input.dataset.shown] = [chosen, signature];
  };
  return { element, update };
}

/**
 * A box for the link's choice `q`.
 * @param {string} label
 */
export function search(label) {
  const element = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    spellcheck: "false",
  });
  element.addEventListener("input", () => choose({ q: element.value }));
  const update = () => {
    if (element.value !== choice("q")) element.value = choice("q");
  };
  return { element, update };
}

/**
 * Whether a text holds each word of a search, in any case.
 * @param {string} query
 */
export function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {() => string} */ text) => {
    const lower = words.length ? text().toLowerCase() : "";
    return words.every((it) => lower.includes(it));
  };
}

/**
 * Links that each set one choice, drawn as one control.
 * @param {string} key
 * @param {string} label
 * @param {[value: string, ...content: Child[]][]} options
 * @param {string} chosen
 */
export function segments(key, label, options, chosen) {
  const links = options.map(([value, ...content]) =>
    h("a", { href: linkWith({ [key]: value }), "aria-current": value === chosen }, content),
  );
  return h("div", { class: "segments", role: "group", "aria-label": label }, links);
}

/**
 * A large figure with its name.
 * @param {string} label
 * @param {Child} value
 * @param {Child} remark
 */
export function figure(label, value, remark) {
  return h("div", { class: "figure" }, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("span", {}, remark)));
}

/**
 * What stands in place of content that there is none of.
 * @param {string} title
 * @param {Child} text
 */
export function empty(title, text = "") {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text));
}

/**
 * A bar of several parts, each with its class in views.css.
 * @param {Record<string, number>} parts
 * @param {number} whole The amount that fills it.
 */
export function meter(parts, whole) {
  const shown = Object.entries(parts).filter(([, amount]) => amount > 0);
  const boxes = shown.map(([kind, amount]) => h("i", { class: kind, style: `width: ${(100 * amount) / whole}%` }));
  return h("span", { class: "meter", "aria-hidden": true }, boxes);
}

/** @param {string} colour */
export function swatch(colour) {
  return h("i", { class: "swatch", style: `background: ${colour}` });
}

/**
 * A state, with its colour.
 * @param {string} state
 */
export function badge(state) {
  return h("span", { class: "badge", "data-state": state }, state);
}
