// The resource that is open. The journal's panel shows its entries.

/** @import { FoundBalancer, FoundInstance, Group, Target, TemplateVersion } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Place } from "./place.js" */
import { call, searchBalancers, searchGroups, searchInstances, searchNetworks } from "./api.js";
import { byId, element, show } from "./dom.js";
import { badge, counted, groupSize, instanceActions, nodeLine, nothingYet, pager, tagList } from "./parts.js";
import { link, linkTo } from "./place.js";

const MEMBERS_PER_PAGE = 30;

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function details(place) {
  const id = place.open;
  const content = (await describe(place)) ?? missing(id);
  const back = element("p", {}, link({ open: "", before: 0 }, { name: "close" }, "← All resources"));
  return () => show(byId("details"), back, element("div", { "data-key": id, "data-id": id }, ...content));
}

/** @param {Place} place */
function describe({ open, members }) {
  if (open.startsWith("lb-")) return balancer(open);
  if (open.startsWith("grp-")) return group(open, members);
  if (open.startsWith("net-")) return network(open);
  return instance(open);
}

/**
 * @param {string} id
 * @returns {Promise<Child[] | undefined>}
 */
async function instance(id) {
  const [found] = (await searchInstances({ id })).items;
  if (!found) return undefined;
  /** @type {[{lines: string[]}, Child[]]} */
  const [logs, balancers] = await Promise.all([call("GET", `instances/${id}/logs`), balancersOf(found)]);
  const { name, state, stateReason, zone, instanceType, spot, image, diskGiB, addresses, tags } = found.instance;
  return [
    element("div", { class: "bar" }, element("h2", {}, `Instance ${name} `, badge(state)), instanceActions(found)),
    stateReason && element("p", { class: "reason" }, stateReason),
    part("Node", "node", nodeLine(found.node)),
    found.group && part("Group", "group", linkTo(found.group.id, found.group.name), `, from version ${found.group.version} of its template.`),
    part("Load balancer", "balancers", ...balancers),
    part("Boot log", "log", element("pre", { tabindex: "0" }, logs.lines.join("\n"))),
    facts({
      Id: id,
      Cluster: found.cluster,
      Zone: zone,
      Type: spot ? `${instanceType}, spot` : instanceType,
      Image: `${image}, on ${diskGiB} GiB`,
      Addresses: addresses.map(({ address }) => address).join(", "),
    }),
    part("Tags", "tags", tagList(tags) || "None."),
  ];
}

/**
 * Those that send it traffic, and the one through which its kubeadm reaches the cluster.
 * @param {FoundInstance} found
 * @returns {Promise<Child[]>}
 */
async function balancersOf({ instance: { id }, node: { endpoint } }) {
  const [byTarget, byEndpoint] = await Promise.all([
    searchBalancers({ q: id, live: "true" }),
    endpoint ? searchBalancers({ q: endpoint.slice(-100), live: "true" }) : { items: [] },
  ]);
  /** @param {FoundBalancer} found */
  const hasIt = ({ loadBalancer }) => loadBalancer.targets.includes(id);
  /**
   * @param {FoundBalancer} found
   * @param {string} relation
   */
  const line = ({ loadBalancer, endpoint }, relation) =>
    element("p", { "data-key": loadBalancer.id }, linkTo(loadBalancer.id, loadBalancer.name), ` at ${endpoint}: ${relation}.`);
  const tried = byEndpoint.items.filter((found) => found.endpoint === endpoint && !hasIt(found));
  const lines = [
    ...byTarget.items.filter(hasIt).map((found) => line(found, "this instance is a target")),
    ...tried.map((found) => line(found, "its kubeadm connects here. It is not a target, as only control-plane instances need to be")),
  ];
  return lines.length > 0 ? lines : ["None. A provider registers only control-plane instances with a load balancer."];
}

/**
 * @param {string} id
 * @returns {Promise<Child[] | undefined>}
 */
async function balancer(id) {
  const [found] = (await searchBalancers({ id })).items;
  if (!found) return undefined;
  /** @type {{items: Target[]}} */
  const { items } = await call("GET", `load-balancers/${id}/targets`);
  const { name, state, tags } = found.loadBalancer;
  const advice = "It has no targets, so it hangs up on every connection. To register an instance by hand:";
  const none = state === "running" ? nothingYet(advice, `load-balancers register ${id} INSTANCE`) : "None.";
  const targets = items.length > 0 ? element("ul", { class: "rows" }, ...items.map(target)) : none;
  return [
    element("div", { class: "bar" }, element("h2", {}, `Load balancer ${name} `, badge(state))),
    part(`${counted(items.length, "target")}, ${found.runningTargets} running`, "targets", targets),
    facts({ Id: id, Cluster: found.cluster, Endpoint: found.endpoint }),
    part("Tags", "tags", tagList(tags) || "None."),
  ];
}

/** @param {Target} target */
function target({ id, name, state, node }) {
  return element(
    "li",
    { "data-key": id },
    name && linkTo(id, name),
    state ? badge(state) : badge("terminated", "no longer listed"),
    element("span", { class: "mono quiet" }, id),
    node && node.state !== "ended" && nodeLine(node),
  );
}

/**
 * @param {string} id
 * @param {number} offset How many members come before the page.
 * @returns {Promise<Child[] | undefined>}
 */
async function group(id, offset) {
  const [found] = (await searchGroups({ id })).items;
  if (!found) return undefined;
  /** @type {Group} */
  const { protectMembers, versions, members } = await call("GET", `groups/${id}`);
  const page = await searchInstances({ group: id, live: "true", offset, limit: MEMBERS_PER_PAGE });
  const pages = element("p", { class: "pages" }, ...pager(page, "members", MEMBERS_PER_PAGE));
  return [
    element("div", { class: "bar" }, element("h2", {}, `Group ${found.name} `, badge(found.state))),
    found.shortfall && element("p", { class: "reason" }, found.shortfall),
    part(groupSize(found), "members", pages, element("ul", { class: "rows" }, ...page.items.map(member))),
    part("Versions of its template", "versions", element("ul", { class: "rows" }, ...versions.map((it) => templateVersion(it, members)))),
    facts({ Id: id, Cluster: found.cluster, "A lower size": protectMembers ? "ends no member" : "ends members" }),
    part("Tags", "tags", tagList(found.tags) || "None."),
  ];
}

/** @param {FoundInstance} found */
function member({ instance: { id, name, state, zone }, node, group }) {
  const text = `${id} · ${zone} · version ${group?.version}`;
  return element("li", { "data-key": id }, linkTo(id, name), badge(state), element("span", { class: "mono quiet" }, text), nodeLine(node));
}

/**
 * @param {TemplateVersion} template
 * @param {Group["members"]} members
 */
function templateVersion({ version, description, zones }, members) {
  const users = members.filter((it) => it.version === version);
  return element(
    "li",
    { "data-key": String(version) },
    `Version ${version}`,
    element("span", { class: "quiet" }, `${counted(users.length, "member")} · ${zones.join(", ") || "all zones"}`),
    element("span", { class: "mono" }, description),
  );
}

/**
 * @param {string} id
 * @returns {Promise<Child[] | undefined>}
 */
async function network(id) {
  const [found] = (await searchNetworks({ id })).items;
  if (!found) return undefined;
  const { name, state, region, cidr, subnet, tags } = found;
  return [
    element("div", { class: "bar" }, element("h2", {}, `${subnet ? "Subnet" : "Network"} ${name} `, badge(state))),
    subnet && part("Network", "network", linkTo(subnet.network, subnet.network)),
    facts({ Id: id, Region: region, ...(subnet && { Zone: subnet.zone }), Addresses: cidr }),
    part("Tags", "tags", tagList(tags) || "None."),
  ];
}

/**
 * @param {string} id
 * @returns {Child[]}
 */
function missing(id) {
  const advice = "The cloud forgets what has been terminated for a while, and everything when it restarts. To list what it has:";
  return [element("div", { class: "bar" }, element("h2", {}, `There is no ${id}`)), nothingYet(advice, "instances list")];
}

/**
 * @param {string} title
 * @param {string} key
 * @param {...Child} content
 */
function part(title, key, ...content) {
  return element("div", { class: "panel", "data-key": key }, element("h3", {}, title), ...content);
}

/** @param {Record<string, string>} values */
function facts(values) {
  const rows = Object.entries(values).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value || "none")]);
  return part("Facts", "facts", element("dl", { class: "facts" }, ...rows));
}
