// The journal, newest first. While a resource is open, only what happened to it and to what is in it.

/** @import { Entry, FoundEntries, FoundEntry } from "./api.js" */
/** @import { Child, Draw } from "./dom.js" */
/** @import { Place } from "./place.js" */
import { search } from "./api.js";
import { byId, element, setText, show } from "./dom.js";
import { noticeRestart } from "./notices.js";
import { badge, counted, goButton, namedLinks, nothingYet, reason } from "./parts.js";
import { link, linkTo } from "./place.js";

const PER_PAGE = 10;

/**
 * @param {Place} place
 * @returns {Promise<Draw>}
 */
export async function journal(place) {
  const { open, resource, failed, before } = place;
  /** @type {FoundEntries} */
  const found = await search("journal", { id: open, q: open ? "" : resource, failed, before, limit: PER_PAGE });
  const { items, matching, older, newer, totals } = found;
  return () => {
    noticeRestart(found.startedMs);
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
function row({ entry, related }) {
  const { resource: id, name } = entry;
  const notes = [entry.changed && "changed", ...(entry.faults ?? []).map((fault) => `fault ${fault}`)];
  const subject = id ? [name && linkTo(id, name), " ", element("span", { class: "mono quiet" }, id)] : [name];
  // The resource itself leads to its network, which would be the same in row after row.
  const links = namedLinks(related.filter(({ kind }) => kind !== "network" && kind !== "subnet"));
  const context = links.length > 0 && element("p", { class: "quiet" }, ...links);
  return element(
    "tr",
    { "data-key": String(entry.sequence) },
    element("td", {}, outcome(entry)),
    element("td", {}, entry.operation),
    element("td", { class: "resource" }, ...subject, context, reason(entry.cause)),
    element("td", {}, entry.actor),
    element("td", { class: "notes" }, notes.filter(Boolean).join(", ")),
    element("td", { class: "quiet" }, new Date(entry.timeMs).toLocaleTimeString()),
    element("td", { class: "quiet" }, `#${entry.sequence}`),
  );
}

/**
 * Green is for what went well, and not for a create that may yet fail or an instance that a fault has ended.
 * @param {Entry} entry
 */
function outcome({ outcome, code, cause, operation, resource }) {
  if (cause) return badge("error", outcome === "error" ? code : "failed");
  const hasBegun = outcome === "ok" && operation.startsWith("create-") && resource?.startsWith("op-");
  return badge(hasBegun ? "accepted" : outcome);
}
