// Long lists: a part at first, and all on request.

import { link } from "./address.js";
import { element, fill } from "./dom.js";
import { inOrder, matcher, number } from "./words.js";

const MOST_AT_ONCE = 1000;

/** Fills `list` with the first of the items, and gives the button that adds the others, or nothing. */
export function inParts(list, items, draw, first) {
  let shown = Math.min(first, items.length);
  fill(list, items.slice(0, shown).map((item) => draw(item)));
  if (shown === items.length) return null;
  const label = () =>
    items.length - shown > MOST_AT_ONCE ? `Show ${number(MOST_AT_ONCE)} more of ${number(items.length)}` : `Show all ${number(items.length)}`;
  const button = element("button", { className: "more" }, label());
  button.onclick = () => {
    const added = items.slice(shown, (shown += MOST_AT_ONCE)).map((item) => draw(item));
    list.append(...added);
    (added[0].querySelector("summary, a") ?? Object.assign(added[0], { tabIndex: -1 })).focus();
    if (shown < items.length) button.textContent = label();
    else button.remove();
  };
  return button;
}

export function names(keys, draw, first = 20) {
  const list = element("ul", { className: "names" });
  return [list, inParts(list, keys, (key) => element("li", {}, draw(key)), first)];
}

export const podLink = (key) => link("pod", key);

/** With a filter, if there are many. */
export function podList(keys, draw = podLink) {
  const sorted = keys.toSorted(inOrder), list = element("div", {}, names(sorted, draw));
  if (keys.length <= 20) return list;
  const oninput = (event) => {
    const found = sorted.filter(matcher(event.target.value));
    fill(list, found.length ? names(found, draw) : "No Pod matches.");
  };
  return [element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter these Pods", oninput }), list];
}
