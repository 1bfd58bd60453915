// The journal, newest first. While a resource is open, only its own entries.

/** @import { FoundEntry } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Place } from "./place.js" */
import { searchJournal } from "./api.js";
import { byId, element, setText, show } from "./dom.js";
import { badge, counted, goButton, nothingYet } from "./parts.js";
import { link, linkTo } from "./place.js";

const PER_PAGE = 10;

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function journal(place) {
  const { open, resource, failed, before } = place;
  const { items, matching, older, newer, totals } = await searchJournal({ q: open || resource, failed, before, limit: PER_PAGE });
  return () => {
    setText(byId("journal-title"), open ? "Its journal" : "Journal");
    byId("resource").hidden = open !== "";
    const calls = `Clients: ${counted(totals.calls, "call")}, ${counted(totals.changes, "change")}, ${totals.failures} failed`;
    setText(byId("totals"), open || resource || failed ? `${matching} matching` : calls);
    show(
      byId("journal-pages"),
      goButton("Back to live", before > 0 && { before: 0 }),
      goButton("Newer", before > 0 && { before: newer ?? 0 }),
      goButton("Older", older !== undefined && { before: older }),
    );
    show(byId("entries"), ...items.map(row));
    byId("journal-table").hidden = items.length === 0;
    show(byId("no-entries"), items.length === 0 && emptiness(place));
  };
}

/**
 * @param {Place} place
 * @returns {Child}
 */
function emptiness({ open, resource, failed }) {
  if (open || resource || failed) {
    const showAll = link({ open: "", resource: "", failed: "", before: 0 }, {}, "Show the whole journal");
    return element("div", { class: "empty" }, element("p", {}, "No entry matches. ", showAll));
  }
  const advice = "No calls yet. Every call that a provider makes shows here. To make one as a provider would:";
  return nothingYet(advice, "instances list --as-client");
}

/** @param {FoundEntry} found */
function row({ entry, name }) {
  const id = entry.resource;
  const notes = [entry.changed && "changed", ...(entry.faults ?? []).map((fault) => `fault ${fault}`)];
  return element(
    "tr",
    { "data-key": String(entry.sequence) },
    element("td", {}, badge(entry.outcome, entry.code)),
    element("td", {}, entry.operation),
    element("td", { class: "resource" }, id && name && linkTo(id, name), id && " ", id && element("span", { class: "mono quiet" }, id)),
    element("td", {}, entry.actor),
    element("td", {}, notes.filter(Boolean).join(", ")),
    element("td", { class: "quiet" }, new Date(entry.timeMs).toLocaleTimeString()),
    element("td", { class: "quiet" }, `#${entry.sequence}`),
  );
}
