// @ts-check
// The journal, newest first.

/** @import { Entry, Journal } from "./api.js" */
import { call } from "./api.js";
import { badge, byId, element, pager, setText, show } from "./dom.js";

const PAGE = 10;

/**
 * @param {() => void} refresh
 * @returns {() => Promise<void>} What brings the table up to date.
 */
export function journal(refresh) {
  /** The newest entry to show. Infinity follows the journal as it grows. */
  let wanted = Infinity;
  let top = 0;
  /** @param {number} to */
  const go = (to) => ((wanted = to), refresh());
  const update = pager(byId("journal-pages"), ["Newer", () => go(top + PAGE)], ["Older", () => go(top - PAGE)]);
  /**
   * @param {number} sequence
   * @returns {Promise<Journal>}
   */
  const after = (sequence) => call("GET", `journal?after=${sequence}`);

  return async () => {
    const { lastSequence, dropped, counters } = await after(Number.MAX_SAFE_INTEGER);
    if (wanted >= lastSequence) wanted = Infinity;
    top = Math.min(Math.max(wanted, dropped + 1), lastSequence);
    const { entries } = await after(Math.max(top - PAGE, 0));
    const page = entries.filter((entry) => entry.sequence <= top).reverse();
    show(byId("entries"), page, (entry) => String(entry.sequence), row);
    update(top < lastSequence ? `From ${top}` : "Live", top < lastSequence, top - PAGE > dropped);
    /** @param {"calls" | "changes" | "failures"} name */
    const total = (name) => Object.values(counters).reduce((sum, counter) => sum + counter[name], 0);
    setText(byId("totals"), `Clients' calls: ${total("calls")} · changes: ${total("changes")} · failures: ${total("failures")}`);
  };
}

/** @param {Entry} entry */
function row(entry) {
  return element(
    "tr",
    {},
    element("td", { class: "quiet" }, String(entry.sequence)),
    element("td", { class: "quiet" }, new Date(entry.timeMs).toLocaleTimeString()),
    element("td", {}, entry.actor),
    element("td", {}, entry.operation),
    element("td", { class: "mono" }, entry.resource),
    element("td", {}, badge(entry.outcome, entry.code)),
    element("td", {}, entry.changed && "changed"),
    element("td", {}, entry.faults?.join(", ")),
  );
}
