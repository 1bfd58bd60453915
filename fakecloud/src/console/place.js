// What the user is looking at. It lives in the address alone, so it survives a reload and can be shared.

/** @import { Attributes, Child } from "./dom.js" */
import { queryString } from "./api.js";
import { element, onClick } from "./dom.js";

/** For each list, how many items come before its page. The members are the instances in the open group or network. */
export const FIRST_PAGES = { instances: 0, groups: 0, balancers: 0, networks: 0, subnets: 0, operations: 0, members: 0 };

/** @typedef {typeof FIRST_PAGES} Offsets */
/** @typedef {Offsets & Choices} Place */

/**
 * @typedef {object} Choices
 * @property {string} q The search.
 * @property {string} live "true" hides what is terminated.
 * @property {string} lackingNode "true" shows only the instances that lack their Node.
 * @property {string} open The id of the resource that is open.
 * @property {string} resource The journal's search.
 * @property {string} failed "true" shows only the journal's failures.
 * @property {number} before Where the journal's page ends. 0 follows the journal as it grows.
 */

/** The most that the cloud takes. */
const SEARCH_CHARS = 256;

/**
 * Anything can be typed into an address, so what makes no sense counts as absent.
 * @returns {Place}
 */
export function here() {
  const query = new URLSearchParams(location.search);
  /** @param {string} name */
  const text = (name) => (query.get(name) ?? "").slice(0, SEARCH_CHARS);
  /** @param {string} name */
  const flag = (name) => (text(name) === "true" ? "true" : "");
  /** @param {string} name */
  const count = (name) => (/^\d{1,15}$/.test(text(name)) ? Number(text(name)) : 0);
  return {
    q: text("q"),
    live: flag("live"),
    lackingNode: flag("lackingNode"),
    .../** @type {Offsets} */ (Object.fromEntries(Object.keys(FIRST_PAGES).map((list) => [list, count(list)]))),
    open: text("open"),
    resource: text("resource"),
    failed: flag("failed"),
    before: count("before"),
  };
}

/** @param {Partial<Place>} change */
function address(change) {
  const query = queryString({ ...here(), ...change });
  return query ? `${location.pathname}?${query}` : location.pathname;
}

/**
 * Opening and closing a resource are steps that the browser's Back undoes. Typing and paging are not.
 * @param {Partial<Place>} change
 */
export function go(change) {
  const isStep = change.open !== undefined && change.open !== here().open;
  history[isStep ? "pushState" : "replaceState"](null, "", address(change));
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * @param {Partial<Place>} change
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function link(change, attributes, ...children) {
  return onClick(element("a", { href: address(change), ...attributes }, ...children), (event) => {
    // With these keys, the browser opens another tab or window.
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(change);
  });
}

/**
 * @param {string} id
 * @param {string} text
 */
export function linkTo(id, text) {
  return link({ open: id, before: 0, members: 0 }, { name: "open" }, text);
}

/**
 * Leads to all that has this text, such as a region or a cluster.
 * @param {string} q
 */
export function searchLink(q) {
  return link({ ...FIRST_PAGES, q, lackingNode: "", open: "", before: 0 }, { name: "search" }, q);
}
