// Whatever comes from the cluster goes into the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

/** Children may be nested in arrays, and those that are empty are left out. A name with a dash is an attribute. */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) made.setAttribute(name, value);
    else made[name] = value;
  }
  return fill(made, children);
}

export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

/** The Content-Security-Policy allows no style attribute, only this. */
export function styled(made, properties) {
  for (const [name, value] of Object.entries(properties)) made.style.setProperty(name, value);
  return made;
}

/** Advice has commands between backticks. */
export const advice = (text) =>
  element("p", { className: "fix" }, text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", {}, part) : part)));

export const quiet = (...text) => element("p", { className: "quiet" }, text);
export const badge = (text, kind = text) => element("span", { className: "stage", "data-kind": kind }, text);
export const labelled = (text, control) => element("label", {}, text, " ", control);

export function select(properties, choices, chosen) {
  const options = choices.map(([value, text = value]) => element("option", { value, selected: value === chosen }, text));
  return element("select", properties, options);
}

/** In a narrow pane a row of a `.stacked` table becomes a card, whose cells show their column's name. */
export function row(columns, cells, properties = {}) {
  return element("tr", properties, cells.map((cell, i) =>
    element("td", { className: columns[i].className ?? "", "data-column": columns[i].name }, cell)));
}

export function table(className, columns, body) {
  const head = columns.map(({ name, className = "" }) => element("th", { scope: "col", className }, name));
  return element("table", { className }, element("thead", {}, element("tr", {}, head)), body);
}
