// Where each rack and node is drawn. A rack is a tile, a node is a row in it, and a card is a cell.

import { byName } from "../format.js";

/** @typedef {import("./cards.js").Site} Site */

/** In pixels: a cell's height and least width, the gap after it, a row, a tile's padding and heading, and the gap between tiles. */
export const SCALES = {
  large: { cell: 14, narrowest: 12, gap: 2, row: 19, padding: 10, heading: 24, between: 10 },
  medium: { cell: 8, narrowest: 8, gap: 1, row: 10, padding: 7, heading: 20, between: 8 },
  small: { cell: 3, narrowest: 3, gap: 0, row: 3, padding: 2, heading: 0, between: 3 },
};

/** A row has at most this many cells. A node with more has narrower ones. */
const MAX_CELLS = 16;
/** A tile gets more columns past this many rows, if there is room. */
const MAX_ROWS = 20;
/** The width of a character of a node's name, and the most that are shown. */
export const [LETTER, MAX_LETTERS] = [6.7, 22];

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {Box & {site: Site, tile: Tile}} Spot The box of a node's cells. Its name stands before that. */
/** @typedef {Box & {name: string, above: string, spots: Spot[]}} Tile */

/**
 * The level whose domains are most like racks: the narrowest that puts several nodes together.
 * @param {Site[]} sites
 * @param {string[]} levels
 */
export function rackLevel(sites, levels) {
  const isUseful = (/** @type {string} */ _, /** @type {number} */ at) => {
    const domains = sites.flatMap((it) => it.node.domains[at] ?? []);
    return domains.length * 2 >= sites.length && new Set(domains).size < domains.length;
  };
  return levels.find((it) => it === "rack") ?? levels.findLast(isUseful);
}

/**
 * The nodes by their domain at a level, or by their type of GPU if there is no such level.
 * @param {Site[]} sites
 * @param {string[]} levels
 * @param {string} level
 */
function group(sites, levels, level) {
  const depth = levels.indexOf(level);
  /** @type {Map<string, {name: string, above: string, sites: Site[]}>} */
  const groups = new Map();
  for (const site of sites) {
    const { domains, type } = site.node;
    const name = depth < 0 ? (type ?? "Unknown type") : (domains[depth] ?? `No ${level}`);
    const above = domains.slice(0, Math.max(depth, 0)).filter(Boolean).join(" / ");
    const found = groups.get(`${above}\n${name}`);
    if (found) found.sites.push(site);
    else groups.set(`${above}\n${name}`, { name, above, sites: [site] });
  }
  return [...groups.values()].sort((a, b) => byName(a.above, b.above) || byName(a.name, b.name));
}

/**
 * @param {Site[]} sites
 * @param {string[]} levels
 * @param {string} level
 * @param {keyof SCALES} size
 * @param {number} room The width to fill.
 */
export function layOut(sites, levels, level, size, room) {
  const scale = SCALES[size];
  const { cell, narrowest, gap, row, padding, heading, between } = scale;
  const letters = sites.reduce((most, it) => Math.max(most, it.node.name.length), 1);
  const label = size === "large" ? Math.ceil(Math.min(letters, MAX_LETTERS) * LETTER) + 8 : 0;
  const cards = sites.reduce((most, it) => Math.max(most, it.node.cards), heading ? 8 : 1);
  const cells = Math.min(cards, MAX_CELLS);
  const frame = label + 2 * padding + between - gap;
  // Tiles are whole multiples of one width, so that they line up. Cells widen to fill the room.
  const across = Math.max(1, Math.floor((room + between) / (frame + cells * (narrowest + gap))));
  const pitch = Math.floor((room + between) / across);
  const step = Math.max(1, Math.floor((pitch - frame) / cells));
  const indent = Math.floor((pitch - frame - cells * step) / (label ? 1 : 2));

  /** @type {Tile[]} */
  const tiles = [];
  let [taken, top, bottom] = [0, 0, 0];
  for (const { name, above, sites: members } of group(sites, levels, level)) {
    const columns = Math.min(across, Math.ceil(members.length / MAX_ROWS));
    const rows = Math.ceil(members.length / columns);
    if (taken + columns > across) [taken, top] = [0, bottom + between];
    const [x, width] = [taken * pitch, columns * pitch - between];
    /** @type {Tile} */
    const tile = { name, above, x, y: top, width, height: heading + (rows - 1) * row + cell + 2 * padding, spots: [] };
    tile.spots = members.map((site, at) => ({
      site,
      tile,
      x: x + Math.floor(at / rows) * pitch + padding + label + indent,
      y: top + padding + heading + (at % rows) * row,
      width: Math.min(site.node.cards || 1, cells) * step - gap,
      height: cell,
    }));
    tiles.push(tile);
    [taken, bottom] = [taken + columns, Math.max(bottom, top + tile.height)];
  }
  return { scale, label: label && label + indent, tiles, height: bottom };
}

/** @typedef {ReturnType<typeof layOut>} Layout */
