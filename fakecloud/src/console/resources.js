// The lists: one page of each kind, of those that match the search.

/** @import { Found } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Find, Resource } from "./kinds.js" */
/** @import { Place } from "./place.js" */
import { cards } from "./card.js";
import { byId, element, show } from "./dom.js";
import { findBalancers, findGroups, findInstances, findNetworks, findOperations } from "./kinds.js";
import { capitalized, counted, nothingYet, pager } from "./parts.js";
import { link } from "./place.js";

const INSTANCES_PER_PAGE = 30;
const OTHERS_PER_PAGE = 6;

/**
 * @typedef {object} List
 * @property {"group" | "balancer" | "network" | "subnet" | "operation"} name
 * @property {string} noun
 * @property {Find} find
 * @property {string} lead
 * @property {[string, string]} [whenNone] Advice, and a command that follows it. Without these, an empty list is left out.
 */

/** Those that follow the instances. @type {List[]} */
const LISTS = [
  {
    name: "group",
    noun: "group",
    find: findGroups,
    lead: "A group keeps a number of instances running from a template, and replaces those that it loses.",
    whenNone: ["No groups yet. A provider makes one for each MachinePool. To make one by hand:", "groups create web --size 3"],
  },
  {
    name: "balancer",
    noun: "load balancer",
    find: findBalancers,
    lead: "A load balancer is a cluster's endpoint. Its targets are the control-plane instances.",
    whenNone: ["No load balancers yet. A provider opens one for each cluster's API server. To open one by hand:", "load-balancers create api"],
  },
  {
    name: "network",
    noun: "network",
    find: (query) => findNetworks({ ...query, subnets: "false" }),
    lead: "A network is a range of private addresses. Open one for its subnets, and all else that is in it.",
    whenNone: ["No networks yet. A provider makes one for a cluster that asks for it. To make one by hand:", "networks create main 10.0.0.0/16"],
  },
  {
    name: "subnet",
    noun: "subnet",
    // Without a search, the way to a subnet is through its network.
    find: async (query) => (query.q ? findNetworks({ ...query, subnets: "true" }) : { items: [], offset: 0, matching: 0, total: 0 }),
    lead: "A subnet is a network's part in one zone.",
  },
  {
    name: "operation",
    noun: "operation",
    find: findOperations,
    lead: "An operation is a client's create that ends later. The newest come first.",
  },
];

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function resources(place) {
  const { q, live, lackingNode } = place;
  const [instances, ...sections] = await Promise.all([
    findInstances({ q, live, lackingNode, offset: place.instances, limit: INSTANCES_PER_PAGE }),
    ...LISTS.map(async (list) => {
      const found = await list.find({ q, live, offset: place[`${list.name}s`], limit: OTHERS_PER_PAGE });
      // What a search has found must not be pushed out of sight by lists that have nothing.
      return (found.matching > 0 || (!q && list.whenNone !== undefined)) && section(list, found);
    }),
  ]);
  return () => {
    drawInstances(instances);
    show(byId("lists"), ...sections);
  };
}

/** @param {Found<Resource>} found */
function drawInstances(found) {
  const { lackingNode = 0, clusters = {} } = found;
  const lacking = `${lackingNode.toLocaleString("en")} without a ready Node`;
  const toLacking = link({ q: "", lackingNode: "true", instances: 0 }, { class: "reason" }, lacking);
  show(byId("instance-totals"), totals(found, "instance"), ...(lackingNode > 0 ? [" · ", toLacking] : []));
  show(byId("instance-pages"), ...pager(found, "instances", INSTANCES_PER_PAGE));

  // Exact matches come first, whatever their clusters, so a cluster may have a second run.
  /** @type {{cluster: string, members: Resource[]}[]} */
  const runs = [];
  for (const item of found.items) {
    if (runs.at(-1)?.cluster !== item.cluster) runs.push({ cluster: item.cluster ?? "", members: [] });
    runs.at(-1)?.members.push(item);
  }
  const groups = runs.map(({ cluster, members }) => {
    const size = element("span", { class: "quiet" }, ` · ${counted(clusters[cluster] ?? 0, "instance")}`);
    const title = element("h3", {}, cluster ? `Cluster ${cluster}` : "In no cluster", size);
    return element("div", { "data-key": cluster, "data-cluster": cluster }, title, cards(members));
  });
  const advice = "No instances yet. A provider launches one for each Machine. To launch one by hand:";
  show(byId("clusters"), ...groups, emptiness(found, "instance", [advice, "instances create web-1"]));
}

/**
 * @param {List} list
 * @param {Found<Resource>} found
 */
function section({ name, noun, lead, whenNone }, found) {
  const bar = element(
    "div",
    { class: "bar" },
    element("h2", { id: `${name}s-title` }, capitalized(`${noun}s`)),
    element("span", { id: `${name}-totals`, class: "quiet totals" }, totals(found, noun)),
    element("span", { id: `${name}-pages`, class: "pages" }, ...pager(found, `${name}s`, OTHERS_PER_PAGE)),
  );
  const list = element("div", { id: `${name}-list` }, cards(found.items), emptiness(found, noun, whenNone));
  const attributes = { id: `${name}s`, "data-key": name, "aria-labelledby": `${name}s-title`, tabindex: "-1" };
  return element("section", attributes, bar, element("p", { class: "quiet lead" }, lead), list);
}

/**
 * @param {Found<unknown>} found
 * @param {string} noun
 */
function totals({ matching, total }, noun) {
  return matching === total ? counted(total, noun) : `${matching.toLocaleString("en")} of ${counted(total, noun)}`;
}

/**
 * @param {Found<unknown>} found
 * @param {string} noun
 * @param {List["whenNone"]} whenNone
 * @returns {Child}
 */
function emptiness({ matching, total }, noun, whenNone) {
  if (total === 0) return whenNone && nothingYet(...whenNone);
  const showAll = link({ q: "", live: "", lackingNode: "" }, {}, "Show all");
  return matching === 0 && element("div", { class: "empty" }, element("p", {}, `No ${noun} matches. `, showAll));
}
