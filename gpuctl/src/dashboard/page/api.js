// Requests to the program that serves the page.

/** @typedef {Record<string, string> | string[][]} Parameters */

/**
 * The address of an answer. It is beside this file, and so under the token.
 * @param {string} path
 * @param {Parameters} parameters
 */
export function address(path, parameters) {
  return new URL(`${path}?${new URLSearchParams(parameters)}`, import.meta.url).href;
}

/**
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 * @returns {Promise<unknown>}
 */
export async function get(path, parameters, signal) {
  const response = await fetch(address(path, parameters), { signal });
  const data = await response.json();
  if (!response.ok) throw new Error(data.error);
  return data;
}

/** How many milliseconds pass before a request that has failed is made again. */
const RETRY = 5000;

/**
 * An answer that a view shows, and that is asked for again as it grows old.
 * @template T
 */
export class Remote {
  /** @type {T | undefined} */
  value;
  /** @type {string | undefined} */
  error;
  /** The Unix time at which the value came. */
  time = 0;
  /** @type {AbortController | undefined} */
  #request;
  #asked = "";
  #due = 0;
  #path;
  #lifetime;

  /**
   * @param {string} path
   * @param {number} lifetime In milliseconds.
   */
  constructor(path, lifetime) {
    this.#path = path;
    this.#lifetime = lifetime;
  }

  get isLoading() {
    return this.#request !== undefined;
  }

  /** Has the next `want` ask again, and keeps the value until then. */
  expire() {
    this.#due = 0;
  }

  /**
   * Asks, unless the answer for these parameters is fresh or under way. The window gets a `refresh` event when it comes.
   * @param {Parameters} parameters
   */
  want(parameters) {
    const asked = address(this.#path, parameters);
    if (asked !== this.#asked) {
      this.#request?.abort();
      this.#asked = asked;
      this.value = this.error = undefined;
    } else if (this.#request || Date.now() < this.#due) {
      return;
    }
    const request = (this.#request = new AbortController());
    /** @type {(value: T | undefined, error?: string) => void} */
    const settle = (value, error) => {
      if (request !== this.#request) return;
      [this.value, this.error, this.#request] = [value, error, undefined];
      if (!error) this.time = Date.now() / 1000;
      this.#due = Date.now() + (error ? RETRY : this.#lifetime);
      dispatchEvent(new Event("refresh"));
    };
    get(this.#path, parameters, request.signal).then(
      (value) => settle(/** @type {T} */ (value)),
      (error) => settle(this.value, error instanceof TypeError ? "gpuctl dashboard does not answer" : error.message),
    );
  }
}
