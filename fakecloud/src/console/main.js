// @ts-check
// Signing in, and keeping the page live. The cloud has no watch, so the page polls.

import { Refusal, call, hasToken, setToken } from "./api.js";
import { byId, input, setText } from "./dom.js";
import { faults } from "./faults.js";
import { journal } from "./journal.js";
import { resources } from "./resources.js";

const POLL_MS = 1000;

/** Loads and changes take turns, so that an old reply never overwrites a newer one. */
let turn = Promise.resolve();
let queued = false;

const panels = [resources(act, refresh), faults(act), journal(refresh)];

function refresh() {
  if (queued) return;
  queued = true;
  turn = turn.then(() => ((queued = false), load()));
}

/** @type {import("./dom.js").Act} */
function act(what, change) {
  setText(byId("refusal"), "");
  turn = turn.then(change).then(
    () => setText(byId("done"), `${what}: done`),
    (error) => setText(byId("refusal"), `${what}: ${explain(error)}`),
  );
  turn.then(refresh);
}

async function load() {
  if (!hasToken()) return showSignIn(true);
  try {
    /** @type {{id: string}} */
    const account = await call("GET", "account");
    for (const update of panels) await update();
    setText(byId("account"), `account ${account.id}`);
    setText(byId("problem"), "");
    showSignIn(false);
  } catch (error) {
    setText(byId("problem"), explain(error));
    if (error instanceof Refusal && error.code === "Unauthorized") {
      setToken("");
      showSignIn(true);
    }
  }
}

/** @param {unknown} error */
function explain(error) {
  if (error instanceof Refusal) return `The cloud refused: ${error.message}.`;
  return "The cloud does not answer, so this page is out of date. Is `fakecloud serve` still running?";
}

/** @param {boolean} needed */
function showSignIn(needed) {
  const appears = needed && byId("sign-in").hidden;
  byId("sign-in").hidden = !needed;
  for (const id of ["cloud", "sections", "account"]) byId(id).hidden = needed;
  if (appears) input("token").focus();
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
  history.replaceState(null, "", location.pathname);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(input("token").value);
  input("token").value = "";
  refresh();
});
addEventListener("hashchange", () => (takeTokenFromLink(), refresh()));
setInterval(() => document.hidden || refresh(), POLL_MS);
takeTokenFromLink();
refresh();
