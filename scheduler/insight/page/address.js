// What the page shows is in its address, so that Back, a reload and a link all lead to it.

import { element } from "./dom.js";

const SUBJECTS = ["pod", "job", "node", "search"];
const current = () => new URLSearchParams(location.hash.slice(1));

export const setting = (name) => current().get(name) ?? "";

/** What the answer beside the view is about, if anything. */
export function subject(address = current()) {
  const kind = SUBJECTS.find((each) => address.has(each));
  return kind ? { kind, name: address.get(kind) } : null;
}

function changed(changes) {
  const address = current();
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.set(name, value);
    else address.delete(name);
  }
  return `#${address}`;
}

export const only = (kind, name) => Object.fromEntries(SUBJECTS.map((each) => [each, each === kind ? name : ""]));

/** With no step in the history, and no redrawing. */
export function remember(changes) {
  history.replaceState(null, "", changed(changes));
  dispatchEvent(new Event("remembered"));
}

export function go(changes) {
  const address = changed(changes);
  if (address !== location.hash) history.pushState(null, "", address);
  dispatchEvent(new Event("went"));
}

export function link(kind, name, text = name) {
  return element("a", { href: `#${new URLSearchParams({ [kind]: name })}`, "data-kind": kind, "data-name": name }, text);
}

/** `key` is Kind/namespace/name. */
export const jobLink = (key) => link("job", key, key.replace("/", " "));
