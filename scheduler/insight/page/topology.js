// The nodes by domain, with the GPUs that are free, stranded and reserved in each.

import { go } from "./address.js";
import { badge, element, labelled, quiet, select } from "./dom.js";
import { cell, key, nodeMap, ramp } from "./map.js";
import { count, inOrder, number, percent } from "./words.js";

const kept = (gpus) => ["stranded", "reserved"].filter((name) => gpus[name] > 0);
const free = (gpus) => `${number(gpus.free)} of ${count(gpus.total, "GPU")} free`;

export const gpuFigures = (gpus) =>
  gpus.total > 0 && [free(gpus), kept(gpus).map((name) => [" ", badge(`${number(gpus[name])} ${name}`, name)])];

function nodeCell({ name, gpus, cpu }, byGpus) {
  if (!byGpus) {
    const full = cpu.allocatable ? cpu.requested / cpu.allocatable : NaN;
    return cell(name, full, cpu.allocatable ? `${percent(full)} of its cpu` : "it has no cpu");
  }
  const text = [free(gpus), ...kept(gpus).map((mark) => `${number(gpus[mark])} ${mark}`)].join(", ");
  return cell(name, 1 - gpus.free / gpus.total, gpus.total ? text : "it has no GPU", kept(gpus));
}

function domain(each, levels, depth, byGpus) {
  const name = each.value === null ? `No ${levels[depth - 1]}` : each.value || `Empty ${levels[depth - 1]}`;
  const figures = element("p", { className: "figures" }, count(each.count, "node"), each.gpus.total > 0 && ", ", gpuFigures(each.gpus));
  const parts = each.domains?.toSorted((a, b) => (a.value === null) - (b.value === null) || inOrder(a.value, b.value));
  const inside = parts
    ? element("div", { className: parts[0]?.nodes ? "cards" : "" }, parts.map((part) => domain(part, levels, depth + 1, byGpus)))
    : element("div", { className: "cells" }, each.nodes.map((node) => nodeCell(node, byGpus)));
  if (depth === 0) return inside;
  const title = element(`h${Math.min(depth + 2, 6)}`, {}, name);
  if (!parts && each.count <= 96) return element("div", { className: "card" }, title, inside, figures);
  return element("div", { className: parts ? "outer" : "card wide" }, element("div", { className: "title" }, title, figures), inside);
}

function levelChoices({ levels, labels }) {
  const choice = (chosen, depth) => {
    const onchange = ({ target }) => go({ by: levels.toSpliced(depth, 1, target.value).filter(Boolean).join(",") });
    const offered = [...new Set([...labels, chosen])].filter((label) => label && (label === chosen || !levels.includes(label)));
    const none = depth > 0 || levels.length > 1 || !chosen ? [["", "(none)"]] : [];
    return labelled(depth ? "then" : "by", select({ id: `level-${depth}`, onchange }, [...none, ...offered.map((label) => [label])], chosen));
  };
  return (levels.length < 4 ? [...levels, ""] : levels).map(choice);
}

export function topologyView(answer) {
  const { cluster, levels } = answer, byGpus = cluster.gpus.total > 0;
  const total = (name, text) => element("div", {}, element("dt", {}, text), element("dd", {}, number(cluster.gpus[name])));
  return element("section", {},
    element("div", { className: "heading" }, element("h2", {}, "Nodes"), levelChoices(answer)),
    !levels.length && quiet("No profile names topology levels that these nodes have, and they have no well-known label. Choose one."),
    byGpus && element("dl", { id: "gpus" }, total("total", "GPUs"), total("free", "free"), total("stranded", "stranded"), total("reserved", "reserved")),
    element("p", { className: "legend" }, ramp(byGpus ? "of its GPUs in use" : "of its cpu requested"),
      byGpus && [key("stranded", "stranded: free, but no common shape of Pod can use them"),
        key("reserved", "reserved: free, and kept for a job that waits"), key("none", "has no GPU")]),
    nodeMap({ id: "domains" }, domain(cluster, levels, 0, byGpus)));
}
