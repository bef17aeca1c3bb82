// The first view: every node by what is requested of it, the Pending Pods by cause, and the quotas.

import { remember, setting } from "./address.js";
import { badge, element, fill, labelled, quiet, row, select, styled, table } from "./dom.js";
import { listControls } from "./filters.js";
import { inParts, names, podLink } from "./lists.js";
import { cell, key, nodeMap, ramp } from "./map.js";
import { count, inOrder, matcher, number, percent } from "./words.js";

function heatMap({ nodes, resources }, resource) {
  const { requested, allocatable } = resources[resource] ?? { requested: [], allocatable: [] };
  const cells = nodes.map((name, i) => {
    const full = allocatable[i] ? requested[i] / allocatable[i] : NaN;
    return cell(name, full, allocatable[i] ? `${percent(full)} of its ${resource}` : `it has no ${resource}`);
  });
  const size = Math.max(7, Math.min(32, Math.floor(Math.sqrt(150000 / nodes.length))));
  return styled(nodeMap({ id: "map", className: "cells" }, cells), { "--size": `${size}px` });
}

function nodesSection(overview) {
  const offered = Object.keys(overview.resources), place = element("div", {});
  const first = offered.find((name) => name === setting("resource")) ?? offered.find((name) => name.endsWith("/gpu")) ?? offered[0];
  const onchange = ({ target }) => {
    remember({ resource: target.value });
    fill(place, heatMap(overview, target.value));
  };
  return element("section", {},
    element("div", { className: "heading" }, element("h2", {}, "Nodes"),
      labelled("by requested", select({ id: "resource", onchange }, offered.map((name) => [name]), first))),
    fill(place, overview.nodes.length ? heatMap(overview, first) : quiet("There are none.")),
    element("p", { className: "legend" }, ramp(""), key("overcommitted", "overcommitted"), key("none", "has none")));
}

const namespaceOf = (pod) => pod.split("/")[0];

function causes(pending, namespace, filter) {
  const matches = matcher(filter);
  const isListed = (cause) => (pod) => (!namespace || namespaceOf(pod) === namespace) && matches(`${pod} ${cause.stage} ${cause.text}`);
  const found = pending.map((cause) => ({ ...cause, pods: cause.pods.filter(isListed(cause)) })).filter((cause) => cause.pods.length);
  if (!found.length) return quiet(pending.length ? "No Pending Pod matches." : "There are none.");
  const draw = (cause) => element("details", { open: found.indexOf(cause) < 3 || Boolean(filter) },
    element("summary", {}, badge(cause.stage),
      `${cause.pods.length < cause.count ? `${number(cause.pods.length)} of ` : ""}${number(cause.count)} × ${cause.text}`),
    names(cause.pods.toSorted(inOrder), podLink));
  const list = element("div", {});
  return [list, inParts(list, found, draw, 50)];
}

function pendingSection({ pending, givenNamespace }) {
  const list = element("div", { id: "pending" }), namespaces = pending.flatMap((cause) => cause.pods.map(namespaceOf));
  const controls = listControls({ given: givenNamespace, namespaces, what: "the Pending Pods", placeholder: "Name or cause" },
    (namespace, filter) => fill(list, causes(pending, namespace, filter)));
  return element("section", {}, element("div", { className: "heading" }, element("h2", {}, "Pending Pods by cause"), controls), list);
}

function quotasSection({ quotas }) {
  const columns = [{ name: "Quota" }, { name: "Resource" }, ...["Used", "Min", "Max"].map((name) => ({ name, className: "number" }))];
  return quotas.length > 0 && element("section", { id: "quotas" }, element("h2", {}, "Quotas"),
    table("", columns, element("tbody", {}, quotas.map((cells) => row(columns, cells)))));
}

export const overviewView = (overview) => [nodesSection(overview), pendingSection(overview), quotasSection(overview)];

export function totals({ nodes, placed, pending }) {
  return `${count(nodes.length, "node")}, ${count(placed, "Pod")} placed, ${number(pending.reduce((sum, cause) => sum + cause.count, 0))} Pending.`;
}
