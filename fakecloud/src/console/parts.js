// The small parts that several panels show.

/** @import { Found, Instance, Named, NodeReport, Tags } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Offsets, Place } from "./place.js" */
import { call } from "./api.js";
import { changeButton } from "./changes.js";
import { element, onClick } from "./dom.js";
import { go, here, linkTo } from "./place.js";

/**
 * @param {string} kind
 * @param {string} [text]
 */
export function badge(kind, text = kind) {
  return element("span", { class: `badge ${kind}` }, text);
}

/**
 * What is wrong, if anything.
 * @param {string | undefined} text
 * @returns {Child}
 */
export function reason(text) {
  return text && element("p", { class: "reason" }, text);
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} text
 * @param {Partial<Place> | false} change False disables it.
 */
export function goButton(text, change) {
  const name = text.toLowerCase().replaceAll(" ", "-");
  const button = element("button", { type: "button", name, "aria-disabled": String(!change) }, text);
  return onClick(button, () => change && go(change));
}

/**
 * @param {Found<unknown>} found
 * @param {keyof Offsets} list
 * @param {number} size
 * @returns {Child[]}
 */
export function pager({ items, offset, matching }, list, size) {
  const end = offset + items.length;
  if (offset === 0 && end === matching) return [];
  return [
    goButton("Previous", offset > 0 && { [list]: Math.max(offset - size, 0) }),
    element("span", { class: "quiet" }, `${offset + 1}–${end}`),
    goButton("Next", end < matching && { [list]: end }),
  ];
}

/**
 * What an empty list says.
 * @param {string} advice
 * @param {string} command The arguments of a `fakecloud` command that does it.
 */
export function nothingYet(advice, command) {
  const line = `fakecloud ${command} --endpoint ${location.origin} --token-file FILE`;
  return element("div", { class: "empty" }, element("p", {}, advice), element("code", {}, line));
}

/** @type {Record<string, string>} */
const NODE_TITLES = {
  booting: "No Node yet",
  held: "Boot held",
  waiting: "No Node",
  failed: "No Node",
  plain: "Plain machine",
  ready: "Node ready",
  "not-ready": "Node not ready",
  deleted: "Node deleted",
  ended: "No Node",
};

/** @param {NodeReport} node */
export function nodeLine({ state, name, controlPlane, reason }) {
  const joined = name && `${name}, ${controlPlane ? "control plane" : "worker"}`;
  const text = element("span", {}, [joined, reason].filter(Boolean).join(": "));
  const title = badge(`node-${state}`, NODE_TITLES[state] ?? state);
  return element("p", { class: "node", "data-key": "node", "data-node": state }, title, " ", text);
}

/**
 * Leaves out the resource that is open.
 * @param {Named[]} all
 * @returns {Child[]}
 */
export function namedLinks(all) {
  const { open } = here();
  const others = all.filter(({ id }) => id !== open);
  return others.map(({ id, kind, name }, index) =>
    element("span", { "data-key": id, "data-kind": kind }, index > 0 && ", ", `${kind} `, linkTo(id, name)),
  );
}

/**
 * @param {Tags} tags
 * @returns {Child}
 */
export function tagList(tags) {
  const rows = Object.entries(tags).map(([key, value]) =>
    element("div", { "data-key": key }, element("dt", {}, key), element("dd", {}, value)),
  );
  return rows.length > 0 && element("dl", { class: "tags", "aria-label": "Tags" }, ...rows);
}

/**
 * @param {Instance} instance
 * @param {NodeReport} node
 * @returns {Child}
 */
export function instanceActions({ id, name, state }, node) {
  if (state === "terminating" || state === "terminated") return false;
  const verb = state === "stopped" ? "Start" : "Stop";
  const toggle = changeButton(
    verb,
    { name: "toggle", "aria-disabled": String(state === "pending") },
    { subject: id, title: `${verb} ${name}`, run: () => call("POST", `instances/${id}/${verb.toLowerCase()}`) },
  );
  const terminate = changeButton(
    "Terminate",
    { name: "terminate", class: "danger" },
    {
      subject: id,
      title: `Terminate ${name}`,
      question: `Terminate ${name} for good?`,
      run: () => call("DELETE", `instances/${id}`),
    },
  );
  const release = changeButton(
    "Release",
    { name: "release" },
    { subject: id, title: `Release ${name}`, run: () => call("POST", `instances/${id}/release`) },
  );
  return element("div", { class: "actions", "data-key": "actions" }, toggle, terminate, node.state === "held" && release);
}
