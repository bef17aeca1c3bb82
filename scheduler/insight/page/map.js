// Nodes as cells. A map is one stop for Tab, and the arrow keys move within it.

import { link } from "./address.js";
import { byId, element, styled } from "./dom.js";

/** `full` is from 0 to 1, and NaN for a node that has none of the resource. */
export function cell(name, full, text, marks = []) {
  const made = link("node", name, "");
  made.classList.add("cell", ...marks, ...(Number.isNaN(full) ? ["none"] : full > 1 ? ["over"] : []));
  made.ariaLabel = `${name}: ${text}`;
  made.tabIndex = -1;
  return styled(made, { "--full": `${100 * Math.min(full || 0, 1)}%` });
}

export const key = (className, text) =>
  element("span", { className: "entry" }, element("span", { className: `swatch ${className}` }), text);

export const ramp = (text) => element("span", { className: "entry" }, "0%", element("span", { className: "ramp" }), `100% ${text}`);

function inNextLine(cells, from, step) {
  const start = cells[from].getBoundingClientRect();
  let best = cells[from], least = Infinity;
  for (const each of cells.slice(Math.max(from - 400, 0), from + 400)) {
    const box = each.getBoundingClientRect(), lines = step * (box.top - start.top);
    const distance = lines + 4 * Math.abs(box.left - start.left);
    if (lines > 1 && distance < least) [best, least] = [each, distance];
  }
  return best;
}

function showTip(target) {
  const tip = byId("tip");
  tip.hidden = !target?.matches(".cell");
  if (tip.hidden) return;
  tip.textContent = target.ariaLabel;
  styled(tip, { left: "0px" });
  const box = target.getBoundingClientRect();
  const left = Math.max(4, Math.min(box.left, innerWidth - tip.offsetWidth - 4));
  styled(tip, { left: `${left}px`, top: `${box.top - tip.offsetHeight - 8}px` });
}

for (const type of ["scroll", "went", "popstate"]) addEventListener(type, () => showTip(null), true);

export function nodeMap(properties, ...children) {
  const map = element("div", { role: "group", ariaLabel: "Nodes; the arrow keys move among them", ...properties }, children);
  const cells = [...map.querySelectorAll(".cell")];
  let stop = cells[0];
  if (stop) stop.tabIndex = 0;
  map.addEventListener("focusin", ({ target }) => {
    [stop.tabIndex, target.tabIndex, stop] = [-1, 0, target];
    requestAnimationFrame(() => target.matches(":focus-visible") && showTip(target)); // Once it has been scrolled to.
  });
  map.addEventListener("keydown", (event) => {
    const at = cells.indexOf(event.target);
    const next = {
      ArrowLeft: () => cells[at - 1],
      ArrowRight: () => cells[at + 1],
      ArrowUp: () => inNextLine(cells, at, -1),
      ArrowDown: () => inNextLine(cells, at, 1),
      Home: () => cells[0],
      End: () => cells.at(-1),
    }[event.key];
    if (!next || event.altKey || event.metaKey) return; // With those, an arrow is Back or Forward.
    event.preventDefault();
    next()?.focus();
  });
  map.addEventListener("pointerover", ({ target }) => showTip(target));
  for (const type of ["pointerleave", "focusout"]) map.addEventListener(type, () => showTip(null));
  return map;
}
