// What narrows a list of Pods or jobs: a namespace, which is that of -n at first, and some text.

import { remember, setting } from "./address.js";
import { element, select } from "./dom.js";
import { inOrder } from "./words.js";

const ALL = "*";

/**
 * The controls above a list. `draw` gets the namespace, or nothing for all, and the filter's text:
 * at once, and after each change.
 */
export function listControls({ given, namespaces, what, placeholder }, draw) {
  const chosen = setting("namespace") || given || ALL;
  const offered = [...new Set([...namespaces, chosen])].filter((each) => each !== ALL).sort(inOrder);
  const namespace = select({ id: "namespace", ariaLabel: "Namespace" }, [[ALL, "All namespaces"], ...offered.map((each) => [each])], chosen);
  const filter = element("input", { id: "filter", type: "search", placeholder, ariaLabel: `Filter ${what}`, value: setting("filter") });
  const redraw = () => draw(namespace.value === ALL ? "" : namespace.value, filter.value);
  namespace.onchange = () => (remember({ namespace: namespace.value }), redraw());
  filter.oninput = () => (remember({ filter: filter.value }), redraw());
  redraw();
  return [namespace, filter];
}
