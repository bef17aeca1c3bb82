// The answer beside the view: about a Pod, a job or a node, or what a search has found.

import { jobLink, link, only, remember, subject } from "./address.js";
import { Asker, failure } from "./api.js";
import { byId, element, fill, quiet } from "./dom.js";
import { jobAnswer } from "./job.js";
import { names, podLink, podList } from "./lists.js";
import { podAnswer } from "./pod.js";
import { gpuFigures } from "./topology.js";
import { count, number, sentence } from "./words.js";

function nodeAnswer(node) {
  return [
    element("h2", {}, node.name),
    node.gpus.total > 0 && element("p", {}, gpuFigures(node.gpus)),
    node.reservations.map(({ name, gang, pod }) =>
      element("p", {}, "Room here is reserved for ", gang ? link("job", `PodGroup/${gang}`, name) : link("pod", pod, name), ".")),
    element("h3", {}, count(node.pods.length, "Pod")),
    podList(node.pods),
    element("h3", {}, "Resources, taints and labels"),
    element("ul", { className: "reasons" }, node.facts.map((fact) => element("li", {}, fact))),
  ];
}

function searchAnswer({ matches }, text) {
  const kinds = [["job", "job", jobLink], ["pod", "Pod", podLink], ["node", "node", (name) => link("node", name)]]
    .filter(([kind]) => matches[kind].count);
  if (!kinds.length) return failure(`Nothing matches: there is no Pod ${text}, and no Pod, job or node with that in its name`);
  return [
    element("h2", {}, `Matches for “${text}”`),
    kinds.map(([kind, noun, draw]) => {
      const found = matches[kind];
      return [element("h3", {}, count(found.count, noun)), names(found.names, draw),
        found.count > found.names.length && quiet(`The first ${number(found.names.length)} are listed. Type more of the name.`)];
    }),
  ];
}

const KINDS = {
  pod: { path: "explain", parameter: "pod", draw: podAnswer, nodes: (answer) => [answer.node] },
  job: { path: "job", parameter: "name", draw: jobAnswer, nodes: (answer) => Object.values({ ...answer.placed, ...answer.placements }) },
  node: { path: "node", parameter: "name", draw: nodeAnswer },
  search: { path: "search", parameter: "text", draw: searchAnswer },
};
const asker = new Asker();
let drawn = null;
let itsNodes = new Set();

export const isDrawn = (chosen) => chosen?.kind === drawn?.kind && chosen?.name === drawn?.name;

export const noteLines = (notes) => notes.map((note) => element("p", { className: "note" }, `Note: ${sentence(note)}`));

/** In the view: what the answer is about, and the nodes that it names. */
export function markChosen() {
  for (const each of byId("view").querySelectorAll("a[data-kind]")) {
    const { kind, name } = each.dataset, isSubject = isDrawn({ kind, name });
    if (isSubject && !each.ariaCurrent) each.scrollIntoView({ block: "nearest" });
    each.ariaCurrent = isSubject || (kind === "node" && itsNodes.has(name)) ? "true" : null;
  }
}

export async function drawDetail() {
  const chosen = (drawn = subject()), place = byId("answer");
  byId("detail").hidden = !chosen;
  document.title = chosen ? `${chosen.name} · Berth` : "Berth";
  itsNodes = new Set();
  markChosen();
  if (!chosen) return asker.cancel();
  const { path, parameter, draw, nodes } = KINDS[chosen.kind];
  const retry = () => (byId("detail").focus(), drawDetail());
  const outcome = await asker.ask(path, { [parameter]: chosen.name }, { place, doing: `Looking at ${chosen.name}`, retry });
  if (!outcome) return;
  const { answer, error } = outcome;
  if (answer?.exact) {
    remember(only(answer.exact.kind, answer.exact.name));
    return drawDetail();
  }
  fill(place, answer ? [noteLines(answer.notes), draw(answer, chosen.name)] : failure(error, retry));
  itsNodes = new Set(answer && nodes?.(answer));
  markChosen();
}
