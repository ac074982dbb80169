// Numbers and times for people.

const [whole, precise] = [0, 2].map(
  (maximumFractionDigits) => new Intl.NumberFormat(undefined, { maximumFractionDigits }),
);

/** Orders `gpu-2` before `gpu-10`. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} value */
export function number(value) {
  return (Math.abs(value) < 100 ? precise : whole).format(value);
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * It is 0% or 100% only if that is exact.
 * @param {number} part
 * @param {number} all
 */
export function percent(part, all = 1) {
  if (part <= 0 || all <= 0) return "0%";
  const rounded = Math.round((100 * part) / all);
  return rounded === 0 ? "<1%" : `${part < all ? Math.min(rounded, 99) : rounded}%`;
}

/**
 * In at most two units, as in `3h 20m`.
 * @param {number} seconds
 */
export function duration(seconds) {
  const all = Math.max(0, Math.floor(seconds));
  /** @type {(large: number, unit: string, small: number, smallUnit: string) => string} */
  const two = (large, unit, small, smallUnit) => {
    const rest = Math.floor((all % large) / small);
    return `${Math.floor(all / large)}${unit}${rest ? ` ${rest}${smallUnit}` : ""}`;
  };
  if (all < 120) return `${all}s`;
  if (all < 3600) return `${Math.floor(all / 60)}m`;
  return all < 172_800 ? two(3600, "h", 60, "m") : two(86_400, "d", 3600, "h");
}

/**
 * The Unix time of a timestamp, or of now.
 * @param {string | null} [timestamp]
 */
export function seconds(timestamp) {
  return (timestamp ? Date.parse(timestamp) : Date.now()) / 1000;
}

/** @param {number} time */
export function ago(time) {
  return `${duration(seconds() - time)} ago`;
}

/** @type {(options: Intl.DateTimeFormatOptions) => (time: number) => string} */
const timeFormat = (options) => {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => format.format(time * 1000);
};

export const clock = timeFormat({ hour: "numeric", minute: "2-digit" });
export const exactClock = timeFormat({ timeStyle: "medium" });
export const moment = timeFormat({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const localDay = timeFormat({ weekday: "short", month: "short", day: "numeric" });
/** The accounts' days are UTC's. */
export const day = timeFormat({ month: "short", day: "numeric", timeZone: "UTC" });

/**
 * A message as a sentence. One that starts with a name or an address keeps its first letter.
 * @param {string} message
 */
export function sentence(message) {
  return (
    message.replace(/^(?!gpuctl )[a-z](?=[a-z]*( |$))/, (it) => it.toUpperCase()) + (/[.!?]$/.test(message) ? "" : ".")
  );
}
