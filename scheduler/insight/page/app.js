"use strict";
// Whatever comes from the cluster goes into the page as text nodes, never as markup.

const COLOURS = ["#2563eb", "#f59e0b", "#16a34a", "#9333ea", "#0891b2", "#db2777", "#65a30d", "#78716c"];
const byId = (id) => document.getElementById(id);
let overview;
let latestRequest = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child !== null && child !== false && child !== ""));
  return made;
}

const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
const link = (kind, name) => element("a", { href: `#${new URLSearchParams({ [kind]: name })}` }, name);
const podLinks = (keys) => element("div", { className: "pods" }, keys.map((key) => link("pod", key)));

async function get(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function drawMap() {
  const resource = byId("resource").value;
  const { requested, allocatable } = overview.resources[resource] ?? { requested: [], allocatable: [] };
  const cells = document.createDocumentFragment();
  overview.nodes.forEach((name, i) => {
    const percent = (100 * requested[i]) / allocatable[i];
    const cell = element("span", { className: `cell${!allocatable[i] ? " none" : percent > 100 ? " over" : ""}` });
    cell.title = allocatable[i] ? `${name}: ${Math.round(percent)}% of its ${resource}` : `${name} has no ${resource}`;
    cell.dataset.node = name;
    cell.style.setProperty("--full", `${Math.min(percent || 0, 100)}%`);
    cells.append(cell);
  });
  const size = Math.max(6, Math.min(36, Math.floor(Math.sqrt(150000 / overview.nodes.length))));
  byId("map").style.setProperty("--size", `${size}px`);
  byId("map").replaceChildren(cells);
}

function drawPending() {
  const causes = overview.pending.map((cause, i) =>
    element("details", { open: i < 3 },
      element("summary", {}, element("span", { className: "stage" }, cause.stage), `${cause.count} × ${cause.text}`),
      podLinks(cause.pods),
      cause.count > cause.pods.length && element("p", { className: "quiet" }, `and ${cause.count - cause.pods.length} more`)));
  byId("pending").replaceChildren(...(causes.length ? causes : [element("p", { className: "quiet" }, "None.")]));
  byId("quotas").hidden = !overview.quotas.length;
  byId("quotas").replaceChildren(
    element("h2", {}, "Quotas"),
    element("table", {}, row("th", ["Quota", "Resource", "Used", "Min", "Max"]), overview.quotas.map((cells) => row("td", cells))));
}

function scoreBars(nodes) {
  const plugins = Object.keys(nodes[0].scores);
  const coloured = (made, i) => ((made.style.background = COLOURS[i % COLOURS.length]), made);
  const bar = (node) => element("div", { className: "bar" }, plugins.map((plugin, i) => {
    const part = coloured(element("span", { title: `${plugin}: ${node.scores[plugin]}` }), i);
    part.style.width = `${(100 * Math.max(node.scores[plugin], 0)) / Math.max(nodes[0].total, 1)}%`;
    return part;
  }));
  return [
    element("table", { className: "scores" }, nodes.map((node) => row("td", [link("node", node.name), bar(node), `${node.total}`]))),
    element("p", {}, plugins.map((plugin, i) => element("span", { className: "entry" }, coloured(element("span", { className: "key" }), i), `${plugin} `))),
  ];
}

function failures(group) {
  const more = group.count > group.names.length ? ` and ${group.count - group.names.length} more` : "";
  const reasons = group.reasons.map((each) => row("td", [each.plugin, each.detail ? `${each.reason}: ${each.detail}` : each.reason]));
  return element("div", {},
    element("h3", {}, `${group.names.join(", ")}${more}${group.count > 1 ? `, as on ${group.names[0]}` : ""}`),
    element("table", {}, reasons));
}

function explanation(answer) {
  return element("div", {},
    element("h2", {}, element("span", { className: "stage" }, answer.stage), `${answer.pod} ${answer.summary}`),
    answer.message && element("p", { className: "message" }, answer.message),
    answer.fix && element("p", { className: "fix" }, answer.fix),
    answer.preemption && element("div", {}, "Preemption would evict:", podLinks(answer.preemption.victims)),
    answer.nodes.length > 0 && scoreBars(answer.nodes),
    answer.decidedBy && element("p", {}, answer.decidedBy),
    answer.groups.map(failures),
    answer.moreGroups > 0 && element("p", {}, `and ${answer.moreGroups} more kinds of node`),
    element("p", { className: "quiet" }, `A fresh evaluation with the profile ${answer.profile}.`));
}

function nodeDetail(node) {
  return element("div", {},
    element("h2", {}, node.name),
    element("ul", {}, node.facts.map((fact) => element("li", {}, fact))),
    element("h3", {}, `${node.pods.length} Pod(s)`),
    podLinks(node.pods));
}

async function drawDetail() {
  const chosen = new URLSearchParams(location.hash.slice(1));
  const request = ++latestRequest;
  let content;
  try {
    if (chosen.has("pod")) content = explanation(await get("explain", { pod: chosen.get("pod") }));
    else if (chosen.has("node")) content = nodeDetail(await get("node", { name: chosen.get("node") }));
    else return;
  } catch (error) {
    content = element("p", { className: "error" }, error.message);
  }
  if (request === latestRequest) byId("detail").replaceChildren(content);
}

async function load(query) {
  byId("totals").textContent = "Loading…";
  try {
    overview = await get("overview", query);
  } catch (error) {
    byId("totals").textContent = `Cannot load the cluster: ${error.message}`;
    return;
  }
  const pending = overview.pending.reduce((sum, cause) => sum + cause.count, 0);
  byId("totals").textContent = `${overview.nodes.length} nodes, ${overview.placed} Pods placed, ${pending} Pending`;
  const chosen = byId("resource").value;
  byId("resource").replaceChildren(...Object.keys(overview.resources).map((name) => element("option", { selected: name === chosen }, name)));
  drawMap();
  drawPending();
  await drawDetail();
}

const show = (kind, name) => (location.hash = `${new URLSearchParams({ [kind]: name })}`);
byId("resource").addEventListener("change", drawMap);
byId("refresh").addEventListener("click", () => load({ fresh: 1 }));
byId("map").addEventListener("click", (event) => event.target.dataset.node && show("node", event.target.dataset.node));
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("query").value.trim();
  show(overview?.nodes.includes(name) ? "node" : "pod", name);
});
addEventListener("hashchange", drawDetail);
load({});
