// Reads the cluster, and keeps the page in step with its address.

import { go, only, setting, subject } from "./address.js";
import { Asker, failure } from "./api.js";
import { drawDetail, isDrawn, markChosen, noteLines } from "./detail.js";
import { byId, element, fill } from "./dom.js";
import { overviewView, totals } from "./overview.js";
import { queueView } from "./queue.js";
import { teamsView } from "./teams.js";
import { topologyView } from "./topology.js";
import { age, count, moment, sentence } from "./words.js";

const VIEWS = new Map([
  ["queue", { doing: "Working out when each job starts", draw: queueView }],
  ["teams", { doing: "Adding up the teams", draw: teamsView }],
  ["topology", { doing: "Grouping the nodes", draw: topologyView, query: () => ({ by: setting("by") }) }],
]);
const reader = new Asker(), viewer = new Asker();
let overview = null;
let isReading = false;
let drawnView = null;
/** The link in the view that led to the answer, which gets the focus back. */
let opener = null;

const viewName = () => (VIEWS.has(setting("view")) ? setting("view") : "overview");
const viewKey = () => JSON.stringify([viewName(), ...["by", "resource", "namespace", "filter"].map(setting)]);

async function drawView() {
  const name = viewName(), view = VIEWS.get(name), place = byId("view");
  const focused = place.contains(document.activeElement) && document.activeElement.id;
  const top = drawnView === viewKey() ? place.scrollTop : 0;
  drawnView = viewKey();
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  if (view) {
    const outcome = await viewer.ask(name, view.query?.() ?? {}, { place, doing: view.doing, retry: drawView });
    if (!outcome) return;
    const { answer, error } = outcome;
    const notes = answer?.notes.filter((note) => !overview?.notes.includes(note));
    fill(place, answer ? [noteLines(notes), view.draw(answer)] : failure(error, drawView));
  } else {
    viewer.cancel();
    fill(place, overview && overviewView(overview));
  }
  place.scrollTop = top;
  if (focused && document.activeElement === document.body) byId(focused)?.focus();
  markChosen();
}

function drawAge() {
  if (!overview) return;
  const { time, origin } = overview, when = `${age(Date.now() / 1000 - time)} old (${moment(new Date(1000 * time))})`;
  byId("age").textContent = `Data from ${origin || "the cluster"}, ${when}.`;
}

function drawFailure(cause) {
  const text = overview ? `Refresh failed: ${sentence(cause)}\nThe page shows the data that it had.` : `The cluster cannot be shown: ${cause}`;
  fill(byId("failure"), cause && failure(text));
}

function drawState() {
  const { notes, namespace } = overview;
  byId("totals").textContent = totals(overview);
  byId("query").placeholder = `Pod, job or node (-n ${namespace})`;
  byId("notes").hidden = !notes.length;
  fill(byId("notes").querySelector("summary"), count(notes.length, "note"));
  fill(byId("notes").querySelector("ul"), notes.map((note) => element("li", {}, note)));
  drawAge();
  drawFailure(overview.refreshError);
}

async function read(query) {
  isReading = true;
  const retry = () => (byId("refresh").focus(), read(query));
  const outcome = await reader.ask("overview", query, { place: byId("loading"), doing: "Reading the cluster", retry });
  if (!outcome) return;
  isReading = false;
  if (!outcome.answer) return drawFailure(outcome.error);
  overview = outcome.answer;
  drawState();
  drawView();
  drawDetail();
}

function navigate() {
  const hadAnswer = !byId("detail").hidden, isSameView = drawnView === viewKey();
  if (!isSameView) drawView();
  if (isSameView || !isDrawn(subject())) drawDetail();
  if (subject() && (isSameView || !hadAnswer)) byId("detail").focus();
  else if (hadAnswer && isSameView) (opener?.isConnected ? opener : document.querySelector("nav [aria-current]")).focus();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.view) return go({ view: link.dataset.view, filter: link.ariaCurrent && setting("filter"), ...only() });
  if (byId("view").contains(link)) opener = link;
  go(only(link.dataset.kind, link.dataset.name));
});
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select");
  if (event.key === "Escape" && subject() && !(isTyping && event.target.value)) go(only());
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("query").select();
  }
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  opener = byId("query");
  go(only("search", byId("query").value.trim()));
});
byId("close").addEventListener("click", () => go(only()));
byId("refresh").addEventListener("click", () => read({ fresh: 1 }));
// After a Refresh in another tab, the parts of this one must not show two moments.
addEventListener("answered", ({ detail }) => overview && !isReading && detail.readAt !== overview.readAt && read({}));
addEventListener("remembered", () => (drawnView = viewKey()));
for (const type of ["went", "popstate"]) addEventListener(type, navigate);
setInterval(drawAge, 1000);
read({}).then(() => subject() && document.activeElement === document.body && byId("detail").focus());
