// @ts-check
// The cloud's API, called as an operator: no fault applies, and reads stay out of the journal.

/**
 * @typedef {Record<string, string>} Tags
 * @typedef {{id: string, name: string, state: string, stateReason?: string, zone: string, instanceType: string,
 *   spot: boolean, addresses: {address: string}[], tags: Tags}} Instance
 * @typedef {{id: string, name: string, state: string, host: string, port: number, targets: string[], tags: Tags}} Balancer
 * @typedef {{effect: {type: string} & Record<string, unknown>, operations?: string[], skip?: number, count?: number,
 *   probability?: number}} Fault
 * @typedef {{id: string, fault: Fault, fired: number}} ActiveFault
 * @typedef {{sequence: number, timeMs: number, actor: string, operation: string, resource?: string, outcome: string,
 *   code?: string, changed: boolean, faults?: string[]}} Entry
 * @typedef {{entries: Entry[], lastSequence: number, dropped: number,
 *   counters: Record<string, {calls: number, changes: number, failures: number}>}} Journal
 */

/**
 * @template T
 * @typedef {{items: T[], nextPageToken?: string}} Page
 */

/** The cloud said no. */
export class Refusal extends Error {
  /** @param {{code: string, message: string, field?: string}} body */
  constructor({ code, message, field }) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

let token = sessionStorage.getItem("token") ?? "";

export function hasToken() {
  return token !== "";
}

/** @param {string} next Empty to forget it. */
export function setToken(next) {
  token = next.trim();
  sessionStorage.setItem("token", token);
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function call(method, path, body) {
  // `fetch` would throw on such a header, which would look like a cloud that is down.
  if (!/^[!-~]+$/.test(token)) throw new Refusal({ code: "Unauthorized", message: "a token is printable ASCII" });
  const response = await fetch(`/v1/${path}`, {
    method,
    headers: { authorization: `Bearer ${token}`, operator: "true" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply);
  return reply;
}
