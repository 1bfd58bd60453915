// @ts-check
// A switch for each common fault, and the list of those that are set, from here or from anywhere else.

/** @import { ActiveFault, Fault, Page } from "./api.js" */
/** @import { Act } from "./dom.js" */
import { call } from "./api.js";
import { button, byId, element, show } from "./dom.js";

const creates = ["create-instance"];

/** One for each type of effect, at most. @type {[string, Fault][]} */
const SWITCHES = [
  ["30% of calls fail", { effect: { type: "error", code: "Internal" }, probability: 0.3 }],
  ["30% of replies are lost", { effect: { type: "lose-reply" }, probability: 0.3 }],
  ["10% of calls hang", { effect: { type: "hang" }, probability: 0.1 }],
  ["Half of the calls get a 429", { effect: { type: "throttle", seconds: 3 }, probability: 0.5 }],
  ["Replies take 3 s", { effect: { type: "latency", ms: 3000 } }],
  ["Reads lag behind writes", { effect: { type: "lag", ms: 60_000 } }],
  ["Creates fail, then land", { effect: { type: "land-late", ms: 5000 }, operations: creates }],
  ["zone-a has no capacity", { effect: { type: "no-capacity", zone: "zone-a" } }],
  ["New instances fail to boot", { effect: { type: "fail-boot" } }],
  ["Spot instances are reclaimed", { effect: { type: "reclaim-spot" } }],
  ["States are unknown", { effect: { type: "unknown-state" } }],
  ["Addresses are shuffled", { effect: { type: "shuffle-addresses" } }],
  ["The cloud adds its own tag", { effect: { type: "foreign-tags" } }],
  ["The token is revoked", { effect: { type: "revoke-token" } }],
];

/**
 * @param {Act} act
 * @returns {() => Promise<void>} What brings the switches and the list up to date.
 */
export function faults(act) {
  /** @returns {Promise<Page<ActiveFault>>} */
  const list = () => call("GET", "faults");
  /** @param {ActiveFault} active */
  const remove = ({ id }) => call("DELETE", `faults/${id}`);
  const switches = SWITCHES.map(([label, fault]) => {
    const box = element("input", { type: "checkbox", role: "switch", name: fault.effect.type });
    const off = async () => Promise.all((await list()).items.filter((it) => isOn(it, box.name)).map(remove));
    box.addEventListener("change", () => act(label, box.checked ? () => call("POST", "faults", fault) : off));
    byId("switches").append(element("li", {}, element("label", {}, box, label)));
    return box;
  });
  byId("clear-faults").addEventListener("click", () => act("Clear all faults", () => call("DELETE", "faults")));

  return async () => {
    const { items } = await list();
    for (const box of switches) box.checked = items.some((it) => isOn(it, box.name));
    show(byId("fault-list"), items, (it) => it.id, (it) => faultCard(it, () => act(`Remove ${it.id}`, () => remove(it))));
  };
}

/**
 * @param {ActiveFault} active
 * @param {string} type
 */
function isOn({ fault, fired }, type) {
  return fault.effect.type === type && fired < (fault.count ?? Infinity);
}

/**
 * @param {ActiveFault} active
 * @param {() => void} remove
 */
function faultCard({ fault, fired }, remove) {
  const { type, ...settings } = fault.effect;
  const details = [
    ...Object.entries(settings).map(([name, value]) => value !== null && `${name} ${value}`),
    fault.operations?.join(", "),
    fault.probability && `${Number((fault.probability * 100).toPrecision(3))}%`,
    `fired ${fired}${fault.count ? ` of ${fault.count}` : ""}`,
  ];
  const action = button("Remove", { name: "remove", "aria-label": `Remove the fault ${type}` }, remove);
  const title = element("div", { class: "line" }, element("h4", {}, type), action);
  return element("li", {}, title, element("p", { class: "quiet" }, details.filter(Boolean).join(" · ")));
}
