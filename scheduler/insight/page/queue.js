// The jobs that wait, in the order in which they are tried, as `berth queue` lists them.

import { link } from "./address.js";
import { badge, element, fill, quiet, row, table } from "./dom.js";
import { listControls } from "./filters.js";
import { inParts } from "./lists.js";
import { age, count, matcher, moment, number } from "./words.js";

const COLUMNS = [
  { name: "#", className: "number place" },
  { name: "Job", className: "name" },
  { name: "Team", className: "team" },
  ...["Priority", "Pods", "GPUs", "Age"].map((name) => ({ name, className: "number" })),
  { name: "Reason" },
  { name: "Estimated start", className: "start" },
];

const keyOf = (job) => `${job.namespace}/${job.name}`;

function start(job, now) {
  if (!job.start) return element("span", { className: "quiet" }, job.position ? `unknown: ${job.noStart}` : job.noStart);
  const seconds = (Date.parse(job.start) - Date.parse(now)) / 1000;
  const time = (...text) => element("time", { dateTime: job.start }, text);
  if (job.isRough) return time(element("b", {}, `in about ${age(seconds)}`));
  if (seconds <= 0) return time(element("b", {}, "now"));
  return time(element("b", {}, `in ${age(seconds)}`), " ", element("span", { className: "quiet" }, moment(new Date(job.start))));
}

function promised({ start, reservedStart }) {
  if (!reservedStart || reservedStart === start) return null;
  const by = moment(new Date(reservedStart)), isKept = start && start < reservedStart;
  return element("div", { className: "quiet" }, isKept ? `latest ${by}` : `told ${by}, but others may take its room`);
}

function line(job, now) {
  return row(COLUMNS, [
    `${job.position ?? "–"}`,
    job.kind === "Pod" ? link("pod", keyOf(job)) : link("job", `${job.kind}/${keyOf(job)}`, keyOf(job)),
    job.team,
    ...[job.priority, job.pods, job.gpus].map(number),
    job.ageSeconds === null ? "–" : age(job.ageSeconds),
    [badge(job.reason || job.state), job.reservedNodes.length > 0 && badge("reserved")],
    [start(job, now), promised(job)],
  ]);
}

export function queueView({ jobs, now, givenNamespace }) {
  const list = element("div", { id: "queue" });
  const draw = (namespace, filter) => {
    const matches = matcher(filter), body = element("tbody", {});
    const found = jobs.filter((job) => (!namespace || job.namespace === namespace)
      && matches(`${keyOf(job)} ${job.team} ${job.state} ${job.reason} ${job.reservedNodes.length ? "reserved" : ""}`));
    if (!found.length) return fill(list, quiet(jobs.length ? `None of the ${count(jobs.length, "job")} that wait matches.` : "No job waits."));
    fill(list,
      quiet(`${found.length < jobs.length ? `${number(found.length)} of ` : ""}${count(jobs.length, "job")}, in the order in which they are tried. `,
        `Starts count from ${moment(new Date(now))}, if Pods run to their time limits and no other job comes.`),
      table("stacked", COLUMNS, body), inParts(body, found, (job) => line(job, now), 100));
  };
  const choices = { given: givenNamespace, namespaces: jobs.map((job) => job.namespace), what: "the jobs", placeholder: "Name, team or reason" };
  return element("section", {}, element("div", { className: "heading" }, element("h2", {}, "Queue"), listControls(choices, draw)), list);
}
