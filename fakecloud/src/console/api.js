// The cloud's API, called as an operator: no fault applies, and reads stay out of the journal.

/**
 * @typedef {Record<string, string>} Tags
 * @typedef {{id: string, name: string, state: string, stateReason?: string, zone: string, instanceType: string,
 *   image: string, diskGiB: number, spot: boolean, addresses: {address: string}[], tags: Tags}} Instance
 * @typedef {{state: string, name?: string, controlPlane: boolean, endpoint?: string, reason?: string}} NodeReport
 * @typedef {{id: string, name: string, version: number}} MemberOf
 * @typedef {{instance: Instance, cluster: string, node: NodeReport, group?: MemberOf}} FoundInstance
 * @typedef {{version: number, description: string, zones: string[]}} TemplateVersion
 * @typedef {{protectMembers: boolean, versions: TemplateVersion[], members: {version: number}[]}} Group
 * @typedef {{id: string, name: string, state: string, cluster: string, desiredSize: number, runningMembers: number,
 *   shortfall?: string, tags: Tags}} FoundGroup
 * @typedef {{id: string, name: string, state: string, region: string, cidr: string,
 *   subnet?: {network: string, zone: string}, tags: Tags}} Network
 * @typedef {{id: string, name: string, state: string, targets: string[], tags: Tags}} Balancer
 * @typedef {{loadBalancer: Balancer, endpoint: string, cluster: string, runningTargets: number}} FoundBalancer
 * @typedef {{id: string, name?: string, state?: string, node?: NodeReport}} Target
 * @typedef {{effect: {type: string} & Record<string, unknown>, operations?: string[], skip?: number, count?: number,
 *   probability?: number}} Fault
 * @typedef {{id: string, fault: Fault, fired: number}} ActiveFault
 * @typedef {{sequence: number, timeMs: number, actor: string, operation: string, resource?: string, outcome: string,
 *   code?: string, changed: boolean, faults?: string[]}} Entry
 * @typedef {{entry: Entry, name?: string}} FoundEntry
 * @typedef {{items: FoundEntry[], matching: number, older?: number, newer?: number,
 *   totals: {calls: number, changes: number, failures: number}}} FoundEntries
 * @typedef {Record<string, string | number | undefined>} Query
 */

/**
 * @template T
 * @typedef {{items: T[], offset: number, matching: number, total: number}} Found
 */

/** @typedef {Found<FoundInstance> & {lackingNode: number, clusters: Record<string, number>}} FoundInstances */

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

/** @type {(query: Query) => Promise<FoundInstances>} */
export const searchInstances = (query) => call("GET", `search/instances?${queryString(query)}`);

/** @type {(query: Query) => Promise<Found<FoundBalancer>>} */
export const searchBalancers = (query) => call("GET", `search/load-balancers?${queryString(query)}`);

/** @type {(query: Query) => Promise<Found<FoundGroup>>} */
export const searchGroups = (query) => call("GET", `search/groups?${queryString(query)}`);

/** @type {(query: Query) => Promise<Found<Network>>} */
export const searchNetworks = (query) => call("GET", `search/networks?${queryString(query)}`);

/** @type {(query: Query) => Promise<FoundEntries>} */
export const searchJournal = (query) => call("GET", `search/journal?${queryString(query)}`);
