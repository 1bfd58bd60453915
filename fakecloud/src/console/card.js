// The one way of showing a resource in a list.

/** @import { Resource } from "./kinds.js" */
import { element } from "./dom.js";
import { badge, namedLinks, nodeLine, tagList } from "./parts.js";
import { here, linkTo } from "./place.js";

/** @param {Resource[]} resources */
export function cards(resources) {
  const { q, open } = here();
  const words = open ? [] : q.toLowerCase().split(/\s+/).filter(Boolean);
  return element("ul", { class: "cards" }, ...resources.map((resource) => card(resource, words)));
}

/**
 * What a card and the open resource both say about it.
 * @param {Resource} resource
 */
export function summary({ node, lines = [], within = [] }) {
  const links = namedLinks(within);
  return [node && node.state !== "ended" && nodeLine(node), ...lines, links.length > 0 && element("p", { "data-key": "within" }, "In ", ...links)];
}

/**
 * @param {Resource} resource
 * @param {string[]} words Of its tags, it shows those that hold one of these.
 */
function card(resource, words) {
  const { id, name, state, brief = [], tags = {} } = resource;
  const found = Object.entries(tags).filter((tag) => words.some((word) => tag.join("=").toLowerCase().includes(word)));
  return element(
    "li",
    { "data-key": id, "data-id": id, "data-state": state, tabindex: "-1" },
    element("div", { class: "line" }, element("h4", {}, linkTo(id, name)), badge(state)),
    element("p", { class: "mono quiet" }, id),
    element("p", { class: "mono quiet" }, brief.filter(Boolean).join(" · ")),
    ...summary(resource),
    resource.actions,
    tagList(Object.fromEntries(found)),
  );
}
