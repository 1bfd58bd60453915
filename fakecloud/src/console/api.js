// The cloud's API, called as an operator: no fault applies, and reads stay out of the journal.

/**
 * @typedef {Record<string, string>} Tags
 * @typedef {{id: string, kind: string, name: string}} Named
 * @typedef {{id: string, name: string, state: string, region: string, tags: Tags}} Common
 * @typedef {Common & {stateReason?: string, zone: string, instanceType: string, image: string, diskGiB: number,
 *   spot: boolean, neverStarted?: boolean, addresses: {address: string}[]}} Instance
 * @typedef {{state: string, name?: string, controlPlane: boolean, endpoint?: string, reason?: string}} NodeReport
 * @typedef {{cluster: string, within: Named[]}} Placed
 * @typedef {Placed & {instance: Instance, node: NodeReport, group?: {version: number}}} FoundInstance
 * @typedef {{version: number, description: string, zones: string[]}} TemplateVersion
 * @typedef {{protectMembers: boolean, versions: TemplateVersion[], members: {version: number}[]}} Group
 * @typedef {Common & Placed & {desiredSize: number, runningMembers: number, shortfall?: string}} FoundGroup
 * @typedef {Common & Placed & {cidr: string, subnet?: {zone: string}, subnets: number}} FoundNetwork
 * @typedef {Placed & {loadBalancer: Common & {targets: string[]}, endpoint: string, runningTargets: number}} FoundBalancer
 * @typedef {{id: string, name?: string, state?: string, node?: NodeReport}} Target
 * @typedef {{id: string, call: string, name: string, region: string, progress: string, resource?: string,
 *   error?: string}} Operation
 * @typedef {{id: string, longestOperationMs: number}} Account
 * @typedef {{effect: {type: string} & Record<string, unknown>, operations?: string[], skip?: number, count?: number,
 *   probability?: number}} Fault
 * @typedef {{id: string, fault: Fault, fired: number}} ActiveFault
 * @typedef {{sequence: number, timeMs: number, actor: string, operation: string, resource?: string, name?: string,
 *   outcome: string, code?: string, cause?: string, changed: boolean, faults?: string[]}} Entry
 * @typedef {{entry: Entry, related: Named[]}} FoundEntry
 * @typedef {{items: FoundEntry[], matching: number, older?: number, newer?: number, startedMs: number,
 *   totals: {calls: number, changes: number, failures: number}}} FoundEntries
 * @typedef {Record<string, string | number | undefined>} Query
 */

/**
 * @template T
 * @typedef {{items: T[], offset: number, matching: number, total: number, lackingNode?: number,
 *   clusters?: Record<string, number>}} Found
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

/**
 * Leaves out the parameters that are empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * @template T
 * @param {string} what Such as "instances" or "journal".
 * @param {Query} query
 * @returns {Promise<T>}
 */
export function search(what, query) {
  return call("GET", `search/${what}?${queryString(query)}`);
}
