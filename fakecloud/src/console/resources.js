// @ts-check
// Instances by zone, and load balancers.

/** @import { Balancer, Instance, Page, Tags } from "./api.js" */
/** @import { Act } from "./dom.js" */
import { Refusal, call } from "./api.js";
import { badge, button, byId, element, input, pager, show } from "./dom.js";

/**
 * @param {Act} act
 * @param {() => void} refresh
 * @returns {() => Promise<void>} What brings both lists up to date.
 */
export function resources(act, refresh) {
  /** @type {ReturnType<typeof pages<Instance>>} */
  const instances = pages("instances", 30, byId("instance-pages"), refresh);
  /** @type {ReturnType<typeof pages<Balancer>>} */
  const balancers = pages("load-balancers", 6, byId("balancer-pages"), refresh);
  /** @type {Map<string, HTMLElement>} */
  const zones = new Map();
  for (const id of ["filter", "live"]) input(id).addEventListener("input", () => (instances.rewind(), refresh()));

  return async () => {
    if (zones.size === 0) {
      /** @type {{zones: string[]}} */
      const catalogue = await call("GET", "catalogue");
      for (const zone of catalogue.zones) {
        const list = element("ul", { class: "cards", "aria-label": zone, "data-empty": "None on this page." });
        byId("zones").append(element("div", { "data-zone": zone }, element("h3", {}, zone), list));
        zones.set(zone, list);
      }
    }
    const live = { live: String(input("live").checked) };
    const [, key, value] = /^([^=]+)=(.*)$/.exec(input("filter").value.trim()) ?? [];
    input("filter").setCustomValidity(key || !input("filter").value ? "" : "Write the tag as key=value.");
    const fleet = await instances.load(key ? { ...live, [`tag.${key}`]: value } : live);
    for (const [zone, list] of zones) {
      show(list, fleet.filter((it) => it.zone === zone), (it) => it.id, (it) => instanceCard(it, act));
    }
    show(byId("balancer-list"), await balancers.load(live), (it) => it.id, balancerCard);
  };
}

/**
 * One page of a list at a time, so that a large fleet costs no more than a small one.
 * @template T
 * @param {string} path
 * @param {number} size
 * @param {HTMLElement} place
 * @param {() => void} refresh
 */
function pages(path, size, place, refresh) {
  /** The token of each page from the second to this one. @type {string[]} */
  let trail = [];
  /** @type {string | undefined} */
  let next;
  /** @param {string[]} to */
  const go = (to) => ((trail = to), (next = undefined), refresh());
  const update = pager(place, ["Previous", () => go(trail.slice(0, -1))], ["Next", () => next && go([...trail, next])]);
  return {
    rewind: () => void (trail = []),
    /**
     * @param {Record<string, string>} filter
     * @returns {Promise<T[]>}
     */
    async load(filter) {
      const [asked, pageToken] = [trail, trail.at(-1)];
      const query = new URLSearchParams({ ...filter, pageSize: String(size), ...(pageToken && { pageToken }) });
      try {
        /** @type {Page<T>} */
        const page = await call("GET", `${path}?${query}`);
        if (asked === trail) next = page.nextPageToken;
        update(`Page ${asked.length + 1}`, asked.length > 0, page.nextPageToken !== undefined);
        return page.items;
      } catch (error) {
        // The cloud has restarted.
        if (!(error instanceof Refusal && error.field === "pageToken")) throw error;
        trail = [];
        return this.load(filter);
      }
    },
  };
}

/**
 * @param {Instance} instance
 * @param {Act} act
 */
function instanceCard(instance, act) {
  const { id, name, state } = instance;
  const verb = state === "stopped" ? "Start" : "Stop";
  const toggle = () => act(`${verb} ${name}`, () => call("POST", `instances/${id}/${verb.toLowerCase()}`));
  const terminate = () => {
    if (confirm(`Terminate ${name} for good?`)) act(`Terminate ${name}`, () => call("DELETE", `instances/${id}`));
  };
  const actions = element(
    "div",
    { class: "actions" },
    button(verb, { name: "toggle", "aria-label": `${verb} ${name}`, "aria-disabled": `${state === "pending"}` }, toggle),
    button("Terminate", { name: "terminate", class: "danger", "aria-label": `Terminate ${name}` }, terminate),
  );
  return card(
    instance,
    [id, instance.instanceType, instance.spot && "spot"].filter(Boolean).join(" · "),
    element("p", { class: "mono" }, instance.addresses.map((it) => it.address).sort().join(" · ")),
    instance.stateReason && element("p", { class: "reason" }, instance.stateReason),
    tagList(instance.tags),
    !state.startsWith("terminat") && actions,
  );
}

/** @param {Balancer} balancer */
function balancerCard(balancer) {
  const { id, host, port, targets } = balancer;
  const shown = targets.slice(0, 9).join(", ") + (targets.length > 9 ? ` and ${targets.length - 9} more` : "");
  const endpoint = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  const route = element("p", { class: "mono" }, `${endpoint} → ${shown || "no targets"}`);
  return card(balancer, id, route, tagList(balancer.tags));
}

/**
 * @param {Instance | Balancer} resource
 * @param {string} subtitle
 * @param {...import("./dom.js").Child} rest
 */
function card({ id, name, state }, subtitle, ...rest) {
  const title = element("div", { class: "line" }, element("h4", {}, name), badge(state));
  const attributes = { "data-id": id, "data-state": state, tabindex: "-1" };
  return element("li", attributes, title, element("p", { class: "mono quiet" }, subtitle), ...rest);
}

/** @param {Tags} tags */
function tagList(tags) {
  const rows = Object.entries(tags).map(([key, value]) => element("div", {}, element("dt", {}, key), element("dd", {}, value)));
  return rows.length > 0 && element("dl", { "aria-label": "Tags" }, ...rows);
}
