// The tree of teams, each with its share against its use, as `berth teams` lists it.

import { remember, setting } from "./address.js";
import { element, fill, labelled, quiet, row, select, styled, table } from "./dom.js";
import { inParts } from "./lists.js";
import { key } from "./map.js";
import { amount, number, percent } from "./words.js";

const COLUMNS = [
  { name: "Team", className: "name" },
  { name: "Use against share", className: "against" },
  ...["Weight", "Min", "Max", "Used", "Borrowed", "Waiting", "Jobs", "GPU-hours"].map((name) => ({ name, className: "number" })),
];

/** With no plugin that shares the cluster out, a team's min is all that it is owed. */
function against(team, resource, total) {
  if (team.share) return { used: team.share.used, owed: team.share.deserved, word: "share" };
  const part = (amounts) => (total && resource in amounts ? amounts[resource] / total : null);
  return { used: part(team.used) ?? 0, owed: part(team.min), word: "min" };
}

function meter({ used, owed, word }, most) {
  const width = (part) => `${(100 * part) / most}%`;
  return [
    element("div", { className: "meter" },
      styled(element("span", { className: "use" }), { width: width(used) }),
      owed !== null && used > owed && styled(element("span", { className: "beyond" }), { left: width(owed), width: width(used - owed) }),
      owed !== null && styled(element("span", { className: "owed" }), { left: width(owed) })),
    element("span", { className: "figures" }, `uses ${percent(used)}, ${owed === null ? `no ${word}` : `${word}\u00a0${percent(owed)}`}`),
  ];
}

function teamsTable({ teams, total }, resource) {
  const parts = new Map(teams.map((team) => [team, against(team, resource, total[resource])]));
  const most = [...parts.values()].reduce((found, { used, owed }) => Math.max(found, used, owed), 0.01);
  const of = (amounts, none = "0") => (resource in amounts ? amount(resource, amounts[resource]) : none);
  const line = (team) => row(COLUMNS, [
    styled(element("div", { className: team.depth ? "child" : "" }, element("b", {}, team.name),
      team.kind === "Namespace" && element("span", { className: "quiet" }, " (no quota)")), { "--depth": team.depth }),
    meter(parts.get(team), most),
    `${team.weight}`,
    of(team.min, "–"),
    of(team.max, "–"),
    of(team.used),
    team.kind === "Namespace" ? "–" : of(team.borrowed),
    of({ ...team.waiting.requests, pods: team.waiting.pods }),
    number(team.waiting.jobs),
    team.pastGpuHours === null ? "–" : number(Math.round(team.pastGpuHours)),
  ]);
  const body = element("tbody", {});
  return [
    table("stacked", COLUMNS, body), inParts(body, teams, line, 200),
    quiet(`Min, max, used, borrowed and waiting are of ${resource}, of which the cluster has ${of(total)}. `,
      "Jobs are those that wait, and GPU-hours are past use. A parent's figures cover its teams."),
  ];
}

export function teamsView(answer) {
  const { teams, total, gpuResources } = answer, offered = Object.keys(total), list = element("div", { id: "teams" });
  if (!teams.length) return element("section", {}, element("h2", {}, "Teams"), quiet("No team has a quota or a Pod."));
  const limited = gpuResources.filter((name) => teams.some((team) => name in team.min || name in team.max));
  const first = [setting("resource"), ...limited, ...gpuResources, "cpu"].find((name) => offered.includes(name)) ?? offered[0];
  const onchange = ({ target }) => {
    remember({ resource: target.value });
    fill(list, teamsTable(answer, target.value));
  };
  return element("section", {},
    element("div", { className: "heading" }, element("h2", {}, "Teams"),
      labelled("with amounts of", select({ id: "resource", onchange }, offered.map((name) => [name]), first))),
    teams.map((team) => team.problems.map((problem) => element("p", { className: "note" }, `${team.name}: ${problem}.`))),
    element("p", { className: "legend" },
      key("use", teams[0].share ? "use: its largest part of any resource" : "use, as a part of the cluster"),
      key("owed", teams[0].share ? "its share" : "its min"), key("beyond", "use beyond that")),
    fill(list, teamsTable(answer, first)));
}
