// Building the page, and bringing it up to date. Strings only ever become text nodes.

/** @typedef {Node | string | false | undefined} Child */
/** An attribute that is false or undefined is left out. @typedef {Record<string, string | false | undefined>} Attributes */
/** Puts on the page what a panel has loaded. @typedef {() => void} Draw */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") node.setAttribute(name, value);
  }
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

/** @type {WeakMap<Node, (event: MouseEvent) => void>} */
const clickHandlers = new WeakMap();

/**
 * Unlike a listener, this handler passes to the node on the page when `show` keeps that in place of this one.
 * @template {HTMLElement} T
 * @param {T} node
 * @param {(event: MouseEvent) => void} handler
 */
export function onClick(node, handler) {
  clickHandlers.set(node, handler);
  return node;
}

document.addEventListener("click", (event) => {
  const control = event.target instanceof Element ? event.target.closest("a, button, input") : null;
  // A button that is really disabled would drop the keyboard's place.
  if (control && control.ariaDisabled !== "true") clickHandlers.get(control)?.(event);
});

/**
 * Makes `parent` hold these children, by changing the nodes that are there and not by replacing them. A click needs
 * the same node under its press and its release, and the focus and a selection live in nodes too.
 * @param {HTMLElement} parent
 * @param {...Child} children Each item of a list needs a `data-key`, so that its node never comes to mean another.
 */
export function show(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const surroundings = [];
  for (let node = focused; node; node = node.parentElement) surroundings.push(node);

  updateChildren(parent, element("div", {}, ...children));

  if (focused && focused !== document.activeElement) {
    const heir = surroundings.find((node) => node.isConnected && (node === focused || node.hasAttribute("tabindex")));
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function updateChildren(shown, wanted) {
  const old = childrenByKey(shown);
  const next = childrenByKey(wanted);
  // Removing first means that the nodes that stay need not move.
  for (const [key, child] of old) if (!next.has(key)) child.remove();
  let place = shown.firstChild;
  for (const [key, child] of next) {
    const kept = old.get(key);
    if (kept) update(kept, child);
    if (kept && kept === place) place = kept.nextSibling;
    else shown.insertBefore(kept ?? child, place);
  }
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLInputElement) shown.checked = wanted.hasAttribute("checked");
  const handler = clickHandlers.get(wanted);
  if (handler) clickHandlers.set(shown, handler);
  else clickHandlers.delete(shown);
  updateChildren(shown, wanted);
}

/**
 * A child with no key or name is known by its tag, and by how many such came before it.
 * @param {Node} parent
 */
function childrenByKey(parent) {
  /** @type {Map<string, ChildNode>} */
  const children = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const child of parent.childNodes) {
    const given = child instanceof Element ? (child.getAttribute("data-key") ?? child.getAttribute("name")) : null;
    const key = `${child.nodeName} ${given}`;
    const count = counts.get(key) ?? 0;
    counts.set(key, count + 1);
    children.set(`${count} ${key}`, child);
  }
  return children;
}
