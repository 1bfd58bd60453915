// Signing in, and keeping the page live. The cloud has no watch, so the page polls.

/** @import { Account } from "./api.js" */
/** @import { Draw } from "./dom.js" */
/** @import { Place } from "./place.js" */
import { Refusal, call, hasToken, setToken } from "./api.js";
import { SILENCE, explain, loaded } from "./changes.js";
import { details } from "./details.js";
import { byId, input, setText } from "./dom.js";
import { faults } from "./faults.js";
import { journal } from "./journal.js";
import { FIRST_PAGES, go, here } from "./place.js";
import { resources } from "./resources.js";

const POLL_MS = 1000;
/** A load that takes longer goes on, in case the cloud is only slow. But the page says that it is out of date. */
const PATIENCE_MS = 2500;

let isLoading = false;
/** Something has changed since the present load began. */
let isOutdated = false;
let isPressed = false;
/** The resource that the page shows, or "" for the lists. @type {string | undefined} */
let opened;

/** One load runs at a time, and is not shown if it was overtaken. So an old reply never undoes a newer change. */
async function refresh() {
  isOutdated = true;
  if (isLoading) return;
  isLoading = true;
  try {
    while (isOutdated) {
      isOutdated = false;
      const overdue = setTimeout(() => setText(byId("problem"), SILENCE), PATIENCE_MS);
      const draw = await load().catch((error) => () => drawFailure(error));
      clearTimeout(overdue);
      // Drawing can move a button, which must not happen between a click's press and its release.
      if (!isOutdated && !isPressed) draw();
    }
  } finally {
    isLoading = false;
  }
}

/** @returns {Promise<Draw>} */
async function load() {
  if (!hasToken()) return () => showSignIn(true);
  const place = here();
  /** @type {Account} */
  const account = await call("GET", "account");
  const panels = await Promise.all([place.open ? details(place) : resources(place), journal(place), faults(account)]);
  return () => {
    loaded(true);
    for (const draw of panels) draw();
    setText(byId("account"), `account ${account.id}`);
    setText(byId("problem"), "");
    showSignIn(false);
    showOpened(place.open);
  };
}

/** @param {unknown} error */
function drawFailure(error) {
  loaded(false);
  setText(byId("problem"), explain(error));
  if (error instanceof Refusal && error.code === "Unauthorized") {
    setToken("");
    showSignIn(true);
  }
}

/** @param {boolean} needed */
function showSignIn(needed) {
  const appears = needed && byId("sign-in").hidden;
  byId("sign-in").hidden = !needed;
  for (const id of ["cloud", "session", "filter"]) byId(id).hidden = needed;
  if (appears) input("token").focus();
}

/** @param {string} id */
function showOpened(id) {
  byId("details").hidden = !id;
  for (const list of ["instances", "lists"]) byId(list).hidden = Boolean(id);
  // The link that was followed is gone, and the keyboard needs a place. Somebody who is typing has one.
  if (opened !== undefined && opened !== id && document.activeElement !== byId("filter")) {
    byId(id ? "details" : "instances").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  opened = id;
}

/**
 * Ties a control to its part of the address, both ways.
 * @param {string} id
 * @param {"q" | "live" | "lackingNode" | "resource" | "failed"} field
 * @param {Partial<Place>} rewind What else to change with it.
 */
function bind(id, field, rewind) {
  const control = input(id);
  const isBox = control.type === "checkbox";
  const fill = () => {
    const value = here()[field];
    if (isBox) control.checked = value !== "";
    else if (control.value !== value) control.value = value;
  };
  control.addEventListener("input", () => {
    const ticked = control.checked ? "true" : "";
    go({ ...rewind, [field]: isBox ? ticked : control.value });
  });
  addEventListener("popstate", fill);
  fill();
}

function endPress() {
  if (!isPressed) return;
  isPressed = false;
  refresh();
}

/** A fragment never reaches a server. Taking it out of the address keeps it from a shared screen too. */
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const text = location.hash.slice("#token=".length);
  try {
    setToken(decodeURIComponent(text));
  } catch {
    setToken(text);
  }
  history.replaceState(null, "", location.pathname + location.search);
}

const firstPages = { ...FIRST_PAGES, open: "" };
bind("filter", "q", firstPages);
bind("live", "live", firstPages);
bind("lacking-node", "lackingNode", firstPages);
bind("resource", "resource", { before: 0 });
bind("failed", "failed", { before: 0 });

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(input("token").value);
  input("token").value = "";
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  setToken("");
  history.replaceState(null, "", location.pathname);
  showSignIn(true);
  // Nothing of the account stays, even in hidden parts of the page.
  for (const part of document.querySelectorAll("[data-loaded]")) part.replaceChildren();
  dispatchEvent(new PopStateEvent("popstate"));
});
addEventListener("pointerdown", () => (isPressed = true));
// A menu or another window can take the release, so later events end a press too.
for (const type of ["pointerup", "pointercancel", "contextmenu", "keydown"]) addEventListener(type, endPress);
addEventListener("pointermove", (event) => event.buttons === 0 && endPress());
addEventListener("hashchange", () => {
  takeTokenFromLink();
  refresh();
});
addEventListener("popstate", refresh);
addEventListener("cloudchanged", refresh);
setInterval(() => document.hidden || isLoading || refresh(), POLL_MS);
takeTokenFromLink();
refresh();
