// What holds a job, by how much, and what would let it start.

import { link } from "./address.js";
import { advice, element, quiet } from "./dom.js";
import { podLink, podList } from "./lists.js";
import { evictions, verdict } from "./pod.js";
import { amounts, count, moment } from "./words.js";

function facts(answer) {
  const found = [
    ["Held by", answer.heldBy],
    ["Short of", amounts(answer.shortOf)],
    ["Ahead of it", answer.ahead.slice(0, 10).join(", ") + (answer.ahead.length > 10 ? ` and ${answer.ahead.length - 10} more` : "")],
    ["Starts by", answer.startEstimate && moment(new Date(answer.startEstimate))],
    ["Needs to start", answer.minimum > 1 && count(answer.minimum, "Pod")],
  ];
  return element("dl", { className: "facts" }, found.map(([name, text]) => text && [element("dt", {}, name), element("dd", {}, text)]));
}

function fixLine(fix, i) {
  return advice(`${i ? "Or" : fix.isLeast ? "Smallest fix" : "Fix"}: ${fix.text}${fix.isLeast ? "" : " Less may do."}`);
}

function members(heading, keys, nodes, word) {
  const draw = (key) => [podLink(key), Object.hasOwn(nodes, key) && [` ${word} `, link("node", nodes[key])]];
  return keys.length > 0 && [element("h3", {}, `${count(keys.length, "Pod")} ${heading}`), podList(keys, draw)];
}

export function jobAnswer(answer, key) {
  return [
    verdict(answer, key.replace("/", " ")),
    facts(answer),
    answer.fixes.length ? answer.fixes.map(fixLine) : answer.fix && advice(answer.fix),
    evictions(answer.victims, answer.moves),
    members("Pending", answer.pending, answer.placements, "would go to"),
    members("placed", Object.keys(answer.placed), answer.placed, "on"),
    quiet(`A fresh evaluation with the profile ${answer.profile}.`),
  ];
}
