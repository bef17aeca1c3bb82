// Why a Pod is where it is, or nowhere.

import { jobLink, link } from "./address.js";
import { advice, badge, element, quiet, styled } from "./dom.js";
import { podLink, podList } from "./lists.js";
import { count, number } from "./words.js";

const COLOURS = ["#3b82f6", "#d97706", "#16a34a", "#a855f7", "#0891b2", "#db2777", "#65a30d", "#78716c"];

export const verdict = (answer, name) => [
  element("h2", {}, badge(answer.stage), `${name} ${answer.summary}`),
  answer.message && element("p", { className: "message" }, answer.message),
  answer.seeQueue && quiet("The Queue view looks further ahead than the scheduler, and may have a start for it."),
];

export const evictions = (victims, moves) => [
  victims.length > 0 && [element("h3", {}, `Preemption would evict ${count(victims.length, "Pod")}`), podList(victims)],
  moves.length > 0 && [element("h3", {}, `Defragment would move ${count(moves.length, "Pod")}`),
    element("ul", {}, moves.map((move) => element("li", {}, podLink(move.pod), " from ", link("node", move.from), " to ", link("node", move.to))))],
];

function scores({ nodes, own, placed }) {
  const plugins = Object.keys(nodes[0].scores), most = Math.max(...nodes.map((node) => node.total), 1);
  const colour = (plugin) => ({ background: COLOURS[plugins.indexOf(plugin) % COLOURS.length] });
  const entry = (node) => (plugin) => element("span", { className: "entry" },
    styled(element("span", { className: "key" }), colour(plugin)), `${plugin} ${node.scores[plugin]} `);
  const differs = (plugin) => nodes.some((node) => node.scores[plugin] !== nodes[0].scores[plugin]);
  const alike = plugins.filter((plugin) => !differs(plugin));
  const part = (node) => (plugin) =>
    styled(element("span", {}), { ...colour(plugin), width: `${(100 * Math.max(node.scores[plugin], 0)) / most}%` });
  const line = (node) => element("li", { className: node.name === own?.name ? "own" : "" },
    element("span", {}, link("node", node.name), node.name === own?.name && [" ", badge(placed ? "its node" : "chosen", "own")]),
    element("b", { className: "total" }, `${node.total}`),
    element("div", { className: "bar" }, plugins.map(part(node))),
    element("div", { className: "legend" }, plugins.filter(differs).map(entry(node))));
  return [
    element("ul", { className: "scores" }, nodes.toSorted((a, b) => (b.name === own?.name) - (a.name === own?.name)).map(line)),
    alike.length > 0 && element("p", { className: "legend" }, nodes.length > 1 && "On each of these:", alike.map(entry(nodes[0]))),
  ];
}

const reasons = (found) => element("ul", { className: "reasons" }, found.map((each) =>
  element("li", {}, element("span", { className: "quiet" }, `${each.plugin} `), each.detail ? `${each.reason}: ${each.detail}` : each.reason)));

function failing(group) {
  const more = group.count - group.names.length;
  return element("div", { className: "failing" },
    element("h4", {}, group.count > 1 ? `${number(group.count)} nodes fail, as ${group.names[0]} does` : "1 node fails"),
    reasons(group.reasons),
    element("p", { className: "few" }, group.names.map((name) => [link("node", name), " "]), more > 0 && `and\u00a0${number(more)}\u00a0more`));
}

function standing({ own, scored }) {
  if (!own) return null;
  if (own.reasons.length) return [element("p", {}, "Its node, ", link("node", own.name), ", would not take it now:"), reasons(own.reasons)];
  if (own.better === null) return element("p", {}, "Its node, ", link("node", own.name), ", would take it now, and was not among those scored.");
  const better = own.better ? `${number(own.better)} would now score` : "none would now score";
  return element("p", {}, `Of ${count(scored, "node")} that fit, ${better} higher than its own${own.better ? ", which is listed first, above the best" : ""}.`);
}

export function podAnswer(answer) {
  const { placed, nodes } = answer;
  return [
    verdict(answer, answer.pod),
    answer.fix && advice(answer.fix),
    answer.jobs.length > 0 && element("p", { className: "few" }, "Part of ", answer.jobs.map((job) => [jobLink(job), " "])),
    evictions(answer.preemption?.victims ?? [], answer.moves),
    placed
      ? [element("h3", {}, "If it were scheduled now"),
        quiet("These scores are of now, on the cluster without this Pod. They do not say why it got its node."), standing(answer)]
      : nodes.length > 0 && element("h3", {}, answer.scored > nodes.length ? `The best of ${count(answer.scored, "node")} that fit` : "Nodes that fit"),
    nodes.length > 0 && scores(answer),
    !placed && answer.decidedBy && element("p", {}, answer.decidedBy),
    answer.groups.length > 0 && [element("h3", {}, "Nodes that do not fit"), answer.groups.map(failing)],
    answer.moreGroups > 0 && element("p", {}, `Other nodes fail in ${count(answer.moreGroups, "more way")}; berth explain -o json has them all.`),
    quiet(`A fresh evaluation with the profile ${answer.profile}.`),
  ];
}
