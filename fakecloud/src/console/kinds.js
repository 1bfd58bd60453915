// Each kind of resource, turned into the one shape that lists and the open resource are drawn from.

/** @import { Found, FoundBalancer, FoundGroup, FoundInstance, FoundNetwork, Named, NodeReport, Operation, Query, Tags } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { search } from "./api.js";
import { element } from "./dom.js";
import { counted, instanceActions, reason } from "./parts.js";
import { linkTo, searchLink } from "./place.js";

/**
 * @typedef {object} Resource
 * @property {string} id
 * @property {string} name
 * @property {string} state
 * @property {string} noun
 * @property {string} [region]
 * @property {string} [cluster]
 * @property {Named[]} [within]
 * @property {Tags} [tags]
 * @property {NodeReport} [node]
 * @property {string[]} [targets]
 * @property {string} [endpoint]
 * @property {string[]} [brief] What its card says after the id.
 * @property {Child[]} [lines] How it is doing.
 * @property {Child} [actions]
 * @property {Record<string, Child>} [facts] Shown only while it is open.
 */

/** @typedef {(query: Query) => Promise<Found<Resource>>} Find */

export const findInstances = finder("instances", instance);
export const findGroups = finder("groups", group);
export const findBalancers = finder("load-balancers", balancer);
export const findNetworks = finder("networks", network);
export const findOperations = finder("operations", operation);

/**
 * @template T
 * @param {string} what
 * @param {(found: T) => Resource} convert
 * @returns {Find}
 */
function finder(what, convert) {
  return async (query) => {
    /** @type {Found<T>} */
    const found = await search(what, query);
    return { ...found, items: found.items.map(convert) };
  };
}

/**
 * @param {FoundInstance} found
 * @returns {Resource}
 */
function instance({ instance, node, group, ...placed }) {
  const { zone, image, diskGiB } = instance;
  const type = instance.spot ? `${instance.instanceType}, spot` : instance.instanceType;
  const addresses = instance.addresses.map(({ address }) => address);
  return {
    ...instance,
    ...placed,
    noun: "instance",
    node,
    brief: [zone, type, ...addresses],
    lines: [reason(instance.stateReason), instance.neverStarted && element("p", {}, "It has never been started.")],
    actions: instanceActions(instance, node),
    facts: {
      Zone: searchLink(zone),
      Type: type,
      Image: `${image}, on ${diskGiB} GiB`,
      Addresses: addresses.join(", "),
      Template: group && `version ${group.version}`,
    },
  };
}

/**
 * @param {FoundGroup} found
 * @returns {Resource}
 */
function group(found) {
  const running = `${counted(found.runningMembers, "member")} running`;
  const size = found.state === "running" ? `${running}, of ${found.desiredSize.toLocaleString("en")} desired` : running;
  const lines = [element("p", {}, size), reason(found.shortfall)];
  return { ...found, noun: "group", brief: [found.region, found.cluster], lines };
}

/**
 * @param {FoundBalancer} found
 * @returns {Resource}
 */
function balancer({ loadBalancer, endpoint, runningTargets, ...placed }) {
  const isDark = loadBalancer.state === "running" && runningTargets === 0;
  const targets = `${counted(loadBalancer.targets.length, "target")}, ${runningTargets} running`;
  return {
    ...loadBalancer,
    ...placed,
    noun: "load balancer",
    endpoint,
    brief: [endpoint, loadBalancer.region],
    lines: [isDark ? reason(`${targets}, so nothing answers here`) : element("p", {}, targets)],
    facts: { Endpoint: endpoint },
  };
}

/**
 * @param {FoundNetwork} found
 * @returns {Resource}
 */
function network(found) {
  const { cidr, region, subnet, subnets } = found;
  return {
    ...found,
    noun: subnet ? "subnet" : "network",
    brief: [cidr, subnet?.zone ?? region, found.cluster],
    lines: [!subnet && element("p", {}, counted(subnets, "subnet"))],
    facts: { Zone: subnet && searchLink(subnet.zone), Addresses: cidr },
  };
}

/**
 * @param {Operation} found
 * @returns {Resource}
 */
function operation({ id, name, region, call, progress, resource, error }) {
  const made = resource && element("p", {}, "It made ", linkTo(resource, resource));
  return { id, name, region, state: progress, noun: "operation", brief: [call, region], lines: [made, reason(error)], facts: { Call: call } };
}
