// The resource that is open. The journal's panel shows its entries.

/** @import { Found, Group, Target } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Find, Resource } from "./kinds.js" */
/** @import { Place } from "./place.js" */
import { call } from "./api.js";
import { cards, summary } from "./card.js";
import { byId, element, show } from "./dom.js";
import { findBalancers, findGroups, findInstances, findNetworks, findOperations } from "./kinds.js";
import { badge, capitalized, counted, nothingYet, pager, tagList } from "./parts.js";
import { link, searchLink } from "./place.js";

const MEMBERS_PER_PAGE = 30;
/** The largest page, for lists that have no pager. */
const ALL = { live: "true", limit: 500 };

/** @typedef {(resource: Resource, offset: number) => Promise<Child[]>} Parts */

/** By the start of an id: how to find it, and the parts that only its kind has. @type {[string, Find, Parts][]} */
const KINDS = [
  ["i-", findInstances, instanceParts],
  ["grp-", findGroups, groupParts],
  ["lb-", findBalancers, balancerParts],
  ["net-", findNetworks, networkParts],
  ["op-", findOperations, async () => []],
];

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function details({ open: id, members }) {
  const [, find, parts] = KINDS.find(([start]) => id.startsWith(start)) ?? [];
  const resource = (await find?.({ id }))?.items[0];
  const content = resource && parts ? describe(resource, await parts(resource, members)) : missing(id);
  const back = element("p", {}, link({ open: "", before: 0 }, { name: "close" }, "← All resources"));
  return () => show(byId("details"), back, element("div", { "data-key": id, "data-id": id }, ...content));
}

/**
 * @param {Resource} resource
 * @param {Child[]} parts
 * @returns {Child[]}
 */
function describe(resource, parts) {
  const { id, noun, name, state, cluster, region, tags } = resource;
  const facts = { Id: id, Cluster: cluster && searchLink(cluster), Region: region && searchLink(region), ...resource.facts };
  const rows = Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
  return [
    element("div", { class: "bar" }, element("h2", {}, `${capitalized(noun)} ${name} `, badge(state)), resource.actions),
    element("div", { class: "panel summary", "data-key": "facts" }, ...summary(resource), element("dl", { class: "facts" }, ...rows)),
    ...parts,
    tags && part("Tags", "tags", element("div", { class: "panel" }, tagList(tags) || "None.")),
  ];
}

/** @type {Parts} */
async function instanceParts({ id, node }) {
  /** @type {[{lines: string[]}, Found<Resource>, Found<Resource> | undefined]} */
  const [logs, byTarget, byEndpoint] = await Promise.all([
    call("GET", `instances/${id}/logs`),
    findBalancers({ q: id, ...ALL }),
    node?.endpoint ? findBalancers({ q: node.endpoint.slice(-100), ...ALL }) : undefined,
  ]);
  const serving = byTarget.items.filter((it) => it.targets?.includes(id));
  const tried = byEndpoint?.items.filter((it) => it.endpoint === node?.endpoint) ?? [];
  const [advice, balancers] =
    serving.length > 0
      ? ["It is a target of:", serving]
      : [`It is not a target, as only control-plane instances need to be.${tried.length > 0 ? " Its kubeadm connects to:" : ""}`, tried];
  return [
    part("Load balancer", "balancers", element("p", { class: "quiet" }, advice), cards(balancers)),
    part("Boot log", "log", element("pre", { class: "panel", tabindex: "0" }, logs.lines.join("\n"))),
  ];
}

/** @type {Parts} */
async function balancerParts({ id, state }) {
  /** @type {{items: Target[]}} */
  const { items } = await call("GET", `load-balancers/${id}/targets`);
  const targets = items.map((it) => ({ noun: "instance", name: "No longer listed", state: "terminated", ...it }));
  const advice = "It has no targets, so it hangs up on every connection. To register an instance by hand:";
  const none = state === "running" && items.length === 0 && nothingYet(advice, `load-balancers register ${id} INSTANCE`);
  return [part(counted(items.length, "target"), "targets", cards(targets), none)];
}

/** @type {Parts} */
async function groupParts({ id }, offset) {
  /** @type {[Group, Found<Resource>]} */
  const [{ protectMembers, versions, members }, page] = await Promise.all([
    call("GET", `groups/${id}`),
    findInstances({ group: id, live: "true", offset, limit: MEMBERS_PER_PAGE }),
  ]);
  const rows = versions.map(({ version, description, zones }) => {
    const users = counted(members.filter((it) => it.version === version).length, "member");
    const note = element("span", { class: "quiet" }, `${users} · ${zones.join(", ") || "all zones"}`);
    return element("li", { "data-key": String(version) }, `Version ${version}`, note, element("span", { class: "mono" }, description));
  });
  const protection = element("p", { class: "quiet" }, `A lower size ends ${protectMembers ? "no member" : "members"}.`);
  return [
    part("Versions of its template", "versions", element("ul", { class: "panel rows" }, ...rows)),
    part(counted(page.matching, "member"), "members", protection, ...paged(page)),
  ];
}

/** @type {Parts} */
async function networkParts({ id, state }, offset) {
  if (state !== "running") return [];
  const [subnets, groups, balancers, instances] = await Promise.all([
    findNetworks({ network: id, ...ALL }),
    findGroups({ network: id, ...ALL }),
    findBalancers({ network: id, ...ALL }),
    findInstances({ network: id, live: "true", offset, limit: MEMBERS_PER_PAGE }),
  ]);
  const contents = Object.entries({ subnet: subnets, group: groups, "load balancer": balancers, instance: instances })
    .filter(([, found]) => found.matching > 0)
    .map(([noun, found]) => ({ noun, found, title: counted(found.matching, noun) }));
  const titles = new Intl.ListFormat("en").format(contents.map(({ title }) => title));
  const verdict = titles
    ? `It cannot be deleted while it has ${titles}.`
    : nothingYet("Nothing is in it. To delete it:", `networks delete ${id}`);
  return [
    element("div", { "data-key": "deletion" }, verdict),
    ...contents.map(({ noun, found, title }) => part(title, `${noun}s`, ...(found === instances ? paged(found) : [cards(found.items)]))),
  ];
}

/** @param {Found<Resource>} instances */
function paged(instances) {
  return [element("p", { class: "pages" }, ...pager(instances, "members", MEMBERS_PER_PAGE)), cards(instances.items)];
}

/**
 * @param {string} id
 * @returns {Child[]}
 */
function missing(id) {
  const advice = "The cloud forgets what has ended after a while, and everything when it restarts. To list what it has:";
  return [element("div", { class: "bar" }, element("h2", {}, `There is no ${id}`)), nothingYet(advice, "instances list")];
}

/**
 * @param {string} title
 * @param {string} key
 * @param {...Child} content
 */
function part(title, key, ...content) {
  return element("div", { class: "part", "data-key": key }, element("h3", {}, title), ...content);
}
