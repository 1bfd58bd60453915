// A switch for each common fault, and the list of those that are set, from here or from anywhere else.

/** @import { Account, ActiveFault, Fault } from "./api.js" */
/** @import { Draw } from "./dom.js" */
import { call } from "./api.js";
import { act, changeButton, isRunning } from "./changes.js";
import { byId, element, onClick, show } from "./dom.js";
import { nothingYet } from "./parts.js";

const creates = ["create-instance"];

/** @type {[string, Fault][]} */
const SWITCHES = [
  ["30% of calls fail", { effect: { type: "error", code: "Internal" }, probability: 0.3 }],
  ["30% of replies are lost", { effect: { type: "lose-reply" }, probability: 0.3 }],
  ["10% of calls hang", { effect: { type: "hang" }, probability: 0.1 }],
  ["Half of the calls get a 429", { effect: { type: "throttle", seconds: 3 }, probability: 0.5 }],
  ["Replies take 3 s", { effect: { type: "latency", ms: 3000 } }],
  ["Reads lag behind writes", { effect: { type: "lag", ms: 60_000 } }],
  ["Creates fail, then land", { effect: { type: "land-late", ms: 5000 }, operations: creates }],
  ["Operations fail", { effect: { type: "fail-operation" } }],
  ["zone-a has no capacity", { effect: { type: "no-capacity", zone: "zone-a" } }],
  ["New instances fail to boot", { effect: { type: "fail-boot" } }],
  ["New instances wait to boot", { effect: { type: "hold-boot" } }],
  ["Spot instances are reclaimed", { effect: { type: "reclaim-spot" } }],
  ["States are unknown", { effect: { type: "unknown-state" } }],
  ["Addresses are shuffled", { effect: { type: "shuffle-addresses" } }],
  ["The cloud adds its own tag", { effect: { type: "foreign-tags" } }],
  ["The token is revoked", { effect: { type: "revoke-token" } }],
];

/** @type {() => Promise<{items: ActiveFault[]}>} */
const list = () => call("GET", "faults");

/** @param {ActiveFault} active */
const remove = ({ id }) => call("DELETE", `faults/${id}`);

onClick(byId("clear-faults"), (event) =>
  act(event, { subject: "faults", title: "Clear all faults", run: () => call("DELETE", "faults") }),
);

/**
 * @param {Account} account
 * @returns {Promise<Draw>}
 */
export async function faults(account) {
  const { items } = await list();
  return () => {
    show(byId("switches"), ...SWITCHES.map(([label, fault]) => faultSwitch(label, fault, items, account)));
    show(byId("fault-list"), ...items.map(faultCard));
    const advice = "None: the cloud behaves. Use a switch, or set a fault of your own:";
    show(byId("no-faults"), items.length === 0 && nothingYet(advice, "faults add error --count 3"));
  };
}

/**
 * @param {string} label
 * @param {Fault} fault
 * @param {ActiveFault[]} active
 * @param {Account} account
 */
function faultSwitch(label, fault, active, account) {
  /** @param {ActiveFault} other */
  const isOwn = (other) => meaning(other.fault) === meaning(fault);
  const name = fault.effect.type;
  // Until the cloud has answered, the switch stays where the user put it.
  const isOn = isRunning(label) ? document.querySelector(`#switches [name=${name}]:checked`) !== null : active.some(isOwn);
  const box = element("input", { type: "checkbox", role: "switch", name, checked: isOn && "" });
  /** @param {boolean} on */
  const turn = async (on) => {
    // The list on the page may be a second old.
    const own = (await list()).items.filter(isOwn);
    if (!on) await Promise.all(own.map(remove));
    else if (own.length === 0) await call("POST", "faults", fault);
  };
  onClick(box, (event) => {
    const { checked } = /** @type {HTMLInputElement} */ (event.target);
    act(event, { subject: label, title: label, run: () => turn(checked) });
  });
  const isIdle = name === "fail-operation" && account.longestOperationMs === 0;
  const hint = isIdle && element("small", { class: "quiet" }, "Needs serve --operation-time");
  return element("li", {}, element("label", {}, box, element("span", {}, label, hint)));
}

/**
 * The same for two faults exactly when they do the same, however their defaults are spelled.
 * @param {Fault} fault
 */
function meaning({ effect, operations = [], skip = 0, count = Infinity, probability = 1 }) {
  return [effect.type, ...settings(effect), operations.toSorted().join(), skip, count, probability].join("\n");
}

/** @param {Fault["effect"]} effect */
function settings(effect) {
  return Object.entries(effect)
    .filter(([name, value]) => name !== "type" && value !== null)
    .map(([name, value]) => `${name} ${typeof value === "object" ? JSON.stringify(value) : value}`)
    .sort();
}

/** @param {ActiveFault} active */
function faultCard(active) {
  const { id, fault, fired } = active;
  const { type } = fault.effect;
  const details = [
    ...settings(fault.effect),
    fault.operations?.join(", "),
    fault.skip && `after ${fault.skip}`,
    fault.probability && `${Number((fault.probability * 100).toPrecision(3))}%`,
    `fired ${fired}${fault.count ? ` of ${fault.count}` : ""}`,
  ];
  const change = { subject: id, title: `Remove the fault ${type}`, run: () => remove(active) };
  const title = element("div", { class: "line" }, element("h4", {}, type), changeButton("Remove", { name: "remove" }, change));
  const summary = element("p", { class: "quiet" }, details.filter(Boolean).join(" · "));
  return element("li", { "data-key": id, "data-id": id }, title, summary);
}
