// The banners that stay until the user dismisses them.

import { byId, element, onClick, show } from "./dom.js";

const IDS = /** @type {const} */ (["refusal", "restart"]);

/**
 * @param {typeof IDS[number]} id
 * @param {string} text Empty to take it away.
 */
export function notice(id, text) {
  const dismiss = onClick(element("button", { type: "button", name: "dismiss", title: "Or press Escape" }, "Dismiss"), () => notice(id, ""));
  show(byId(id), ...(text ? [element("span", {}, text), dismiss] : []));
}

/**
 * The cloud may come back between two polls, so only the time of its start tells that it was gone.
 * @param {number} startedMs
 */
export function noticeRestart(startedMs) {
  const known = sessionStorage.getItem("startedMs");
  sessionStorage.setItem("startedMs", String(startedMs));
  if (known === null || known === String(startedMs)) return;
  const time = new Date(startedMs).toLocaleTimeString();
  notice("restart", `The cloud restarted at ${time}, and all that it had was lost: every resource, its faults and its journal.`);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const id of IDS) notice(id, "");
});
