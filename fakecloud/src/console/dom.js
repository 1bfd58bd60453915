// @ts-check
// Building the page. Strings only ever become text nodes.

/** @typedef {Node | string | false | undefined} Child */
/** Runs a user's change, and shows how it went. @typedef {(what: string, change: () => Promise<unknown>) => void} Act */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) if (child) node.append(child);
  return node;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function input(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Leaves equal text alone, so that a screen reader does not repeat it.
 * @param {HTMLElement} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @param {string} text
 * @param {Record<string, string>} attributes
 * @param {() => void} action
 */
export function button(text, attributes, action) {
  const node = element("button", { type: "button", ...attributes }, text);
  // A button that is really disabled would drop the keyboard's place.
  node.addEventListener("click", () => node.ariaDisabled === "true" || action());
  return node;
}

/**
 * @param {string} kind
 * @param {string} [text]
 */
export function badge(kind, text = kind) {
  return element("span", { class: `badge ${kind}` }, text);
}

/** What each child was built from. @type {WeakMap<Element, {key: string, json: string}>} */
const sources = new WeakMap();

/**
 * Shows a list, and rebuilds only the items that changed, so that focus and selection survive a refresh.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} build
 */
export function show(list, items, keyOf, build) {
  const old = new Map([...list.children].map((child) => [sources.get(child)?.key, child]));
  const focused = [...old].find(([, child]) => child.contains(document.activeElement));
  const nodes = items.map((item) => {
    const source = { key: keyOf(item), json: JSON.stringify(item) };
    const kept = old.get(source.key);
    if (kept && sources.get(kept)?.json === source.json) return kept;
    const node = build(item);
    sources.set(node, source);
    return node;
  });
  const control = document.activeElement?.getAttribute("name");
  for (const child of old.values()) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, index) => list.children[index] === node || list.insertBefore(node, list.children[index] ?? null));
  if (focused && !focused[1].isConnected) {
    const heir = nodes.find((node) => sources.get(node)?.key === focused[0]);
    const target = heir?.querySelector(`[name="${control}"]`) ?? heir ?? list.closest("section");
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
}

/**
 * Two buttons and a label. Returns the function that updates them.
 * @param {HTMLElement} place
 * @param {[string, () => void]} back
 * @param {[string, () => void]} forth
 * @returns {(label: string, canGoBack: boolean, canGoForth: boolean) => void}
 */
export function pager(place, back, forth) {
  const [first, second] = [back, forth].map(([text, action]) => button(text, { name: text.toLowerCase() }, action));
  const text = element("span", { class: "quiet" });
  place.append(first, text, second);
  return (label, canGoBack, canGoForth) => {
    setText(text, label);
    first.ariaDisabled = String(!canGoBack);
    second.ariaDisabled = String(!canGoForth);
    place.hidden = !canGoBack && !canGoForth;
  };
}
