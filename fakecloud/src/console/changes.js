// The user's changes to the cloud: each happens once, and the page says how it went.

/** @import { Attributes } from "./dom.js" */
import { Refusal } from "./api.js";
import { byId, element, onClick, setText } from "./dom.js";
import { notice } from "./notices.js";

/**
 * @typedef {object} Change
 * @property {string} subject What it changes. A subject takes one change at a time.
 * @property {string} title Such as "Stop web-1".
 * @property {string} [question] What to confirm first.
 * @property {() => Promise<unknown>} run
 */

export const SILENCE = "The cloud does not answer, so this page is out of date. Is `fakecloud serve` still running?";

/** A subject is "done" from its reply until the page shows the result. @type {Map<string, "running" | "done">} */
const busy = new Map();
let refusalWasSilence = false;

/**
 * @param {MouseEvent} event
 * @param {Change} change
 */
export function act(event, { subject, title, question, run }) {
  // By a double click's second half, Stop may have become Start, or another Remove may be under the pointer.
  if (event.detail > 1 || busy.has(subject) || (question && !confirm(question))) {
    event.preventDefault();
    return;
  }
  busy.set(subject, "running");
  notice("refusal", "");
  run()
    .then(() => setText(byId("done"), `${title}: done`))
    .catch((error) => {
      refusalWasSilence = !(error instanceof Refusal);
      notice("refusal", `${title}: ${explain(error)}`);
    })
    .finally(() => {
      busy.set(subject, "done");
      dispatchEvent(new Event("cloudchanged"));
    });
}

/**
 * @param {string} text
 * @param {Attributes} attributes
 * @param {Change} change
 */
export function changeButton(text, attributes, change) {
  const button = element("button", { type: "button", "aria-label": change.title, ...attributes }, text);
  return onClick(button, (event) => act(event, change));
}

/** @param {string} subject */
export function isRunning(subject) {
  return busy.get(subject) === "running";
}

/**
 * A load that began after every finished change has ended.
 * @param {boolean} answered Whether the cloud answered it.
 */
export function loaded(answered) {
  for (const [subject, stage] of busy) if (stage === "done") busy.delete(subject);
  if (answered && refusalWasSilence) notice("refusal", "");
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? `The cloud refused: ${error.message}.` : SILENCE;
}

// A key that is held down would click again and again.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
