// Instances by cluster, groups, load balancers and networks: one page of each, of those that match the search.

/** @import { Balancer, Found, FoundBalancer, FoundGroup, FoundInstance, FoundInstances, Instance, Network } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Place } from "./place.js" */
import { searchBalancers, searchGroups, searchInstances, searchNetworks } from "./api.js";
import { byId, element, show } from "./dom.js";
import { badge, counted, groupSize, instanceActions, nodeLine, nothingYet, pager, tagList } from "./parts.js";
import { link, linkTo } from "./place.js";

const INSTANCES_PER_PAGE = 30;
const BALANCERS_PER_PAGE = 6;
const GROUPS_PER_PAGE = 6;
const NETWORKS_PER_PAGE = 8;

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function resources(place) {
  const { q, live, lackingNode } = place;
  const [instances, balancers, groups, networks] = await Promise.all([
    searchInstances({ q, live, lackingNode, offset: place.instances, limit: INSTANCES_PER_PAGE }),
    searchBalancers({ q, live, offset: place.balancers, limit: BALANCERS_PER_PAGE }),
    searchGroups({ q, live, offset: place.groups, limit: GROUPS_PER_PAGE }),
    searchNetworks({ q, live, offset: place.networks, limit: NETWORKS_PER_PAGE }),
  ]);
  return () => {
    drawInstances(instances, q);
    drawBalancers(balancers, q);
    drawGroups(groups, q);
    drawNetworks(networks, q);
  };
}

/**
 * @param {FoundInstances} found
 * @param {string} search
 */
function drawInstances(found, search) {
  const lacking = `${found.lackingNode.toLocaleString("en")} without a ready Node`;
  const toLacking = link({ q: "", lackingNode: "true", instances: 0 }, { class: "reason" }, lacking);
  show(byId("instance-totals"), totals(found, "instance"), ...(found.lackingNode > 0 ? [" · ", toLacking] : []));
  show(byId("instance-pages"), ...pager(found, "instances", INSTANCES_PER_PAGE));

  const groups = Object.keys(found.clusters).map((cluster) => {
    const members = found.items.filter((item) => item.cluster === cluster);
    const size = element("span", { class: "quiet" }, ` · ${counted(found.clusters[cluster] ?? 0, "instance")}`);
    const title = element("h3", {}, cluster ? `Cluster ${cluster}` : "In no cluster", size);
    const cards = element("ul", { class: "cards" }, ...members.map((member) => instanceCard(member, search)));
    const group = element("div", { "data-key": cluster, "data-cluster": cluster }, title, cards);
    return { group, position: found.items.findIndex((item) => item.cluster === cluster) };
  });
  groups.sort((a, b) => a.position - b.position);
  const advice = "No instances yet. A provider launches one for each Machine. To launch one by hand:";
  const empty = emptiness(found, "instance", nothingYet(advice, "instances create web-1"));
  show(byId("clusters"), ...groups.map(({ group }) => group), empty);
}

/**
 * @param {Found<FoundBalancer>} found
 * @param {string} search
 */
function drawBalancers(found, search) {
  show(byId("balancer-totals"), totals(found, "load balancer"));
  show(byId("balancer-pages"), ...pager(found, "balancers", BALANCERS_PER_PAGE));
  const cards = element("ul", { class: "cards" }, ...found.items.map((item) => balancerCard(item, search)));
  const advice = "No load balancers yet. A provider opens one for each cluster's API server. To open one by hand:";
  show(byId("balancer-list"), cards, emptiness(found, "load balancer", nothingYet(advice, "load-balancers create api")));
}

/**
 * @param {Found<FoundGroup>} found
 * @param {string} search
 */
function drawGroups(found, search) {
  show(byId("group-totals"), totals(found, "group"));
  show(byId("group-pages"), ...pager(found, "groups", GROUPS_PER_PAGE));
  const cards = element("ul", { class: "cards" }, ...found.items.map((item) => groupCard(item, search)));
  const advice = "No groups yet. A provider makes one for each MachinePool. To make one by hand:";
  show(byId("group-list"), cards, emptiness(found, "group", nothingYet(advice, "groups create web --size 3")));
}

/**
 * @param {Found<Network>} found
 * @param {string} search
 */
function drawNetworks(found, search) {
  show(byId("network-totals"), totals(found, "network"));
  show(byId("network-pages"), ...pager(found, "networks", NETWORKS_PER_PAGE));
  const cards = element("ul", { class: "cards" }, ...found.items.map((item) => networkCard(item, search)));
  const none = element("p", { class: "quiet" }, "No networks yet. A provider makes one for a cluster that asks for it.");
  show(byId("network-list"), cards, emptiness(found, "network", none));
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
 * @param {Child} whenNone
 * @returns {Child}
 */
function emptiness({ matching, total }, noun, whenNone) {
  if (total === 0) return whenNone;
  const showAll = link({ q: "", live: "", lackingNode: "" }, {}, "Show all");
  return matching === 0 && element("div", { class: "empty" }, element("p", {}, `No ${noun} matches. `, showAll));
}

/**
 * @param {FoundInstance} found
 * @param {string} search
 */
function instanceCard(found, search) {
  const { instance, node } = found;
  const facts = [instance.id, instance.zone, instance.instanceType, instance.spot && "spot"];
  return card(
    instance,
    search,
    element("p", { class: "mono quiet" }, facts.filter(Boolean).join(" · ")),
    found.group && element("p", { "data-key": "group" }, "In the group ", linkTo(found.group.id, found.group.name)),
    node.state !== "ended" && nodeLine(node),
    instance.stateReason && element("p", { class: "reason" }, instance.stateReason),
    instanceActions(found),
  );
}

/**
 * @param {FoundBalancer} found
 * @param {string} search
 */
function balancerCard({ loadBalancer, endpoint, runningTargets }, search) {
  const isDark = loadBalancer.state === "running" && runningTargets === 0;
  const targets = `${counted(loadBalancer.targets.length, "target")}, ${runningTargets} running`;
  return card(
    loadBalancer,
    search,
    element("p", { class: "mono quiet" }, `${loadBalancer.id} · ${endpoint}`),
    element("p", { class: isDark && "reason" }, isDark ? `${targets}, so nothing answers here` : targets),
  );
}

/**
 * @param {FoundGroup} group
 * @param {string} search
 */
function groupCard(group, search) {
  return card(
    group,
    search,
    element("p", { class: "mono quiet" }, [group.id, group.cluster].filter(Boolean).join(" · ")),
    element("p", {}, groupSize(group)),
    group.shortfall && element("p", { class: "reason" }, group.shortfall),
  );
}

/**
 * @param {Network} network
 * @param {string} search
 */
function networkCard(network, search) {
  const { id, cidr, region, subnet } = network;
  return card(
    network,
    search,
    element("p", { class: "mono quiet" }, `${id} · ${cidr}`),
    element("p", {}, subnet ? `A subnet in ${subnet.zone}` : `A network in ${region}`),
  );
}

/**
 * Of its tags, it shows those that the search has found.
 * @param {Instance | Balancer | FoundGroup | Network} resource
 * @param {string} search
 * @param {...Child} body
 */
function card({ id, name, state, tags }, search, ...body) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = Object.entries(tags).filter((tag) => words.some((word) => tag.join("=").toLowerCase().includes(word)));
  const title = element("div", { class: "line" }, element("h4", {}, linkTo(id, name)), badge(state));
  const attributes = { "data-key": id, "data-id": id, "data-state": state, tabindex: "-1" };
  return element("li", attributes, title, ...body, tagList(Object.fromEntries(found)));
}
