// Questions to `berth ui`, and what the page shows while one is open or has failed.

import { element, fill } from "./dom.js";
import { sentence } from "./words.js";

const SLOW_SECONDS = 5;
const GONE = "berth ui does not answer. It may have been stopped: start it again in its terminal";

async function get(path, query, signal) {
  let response, body;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal });
    body = await response.text();
  } catch {
    throw new Error(GONE);
  }
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Error(`the server answered ${response.status}`);
  if (!response.ok) throw new Error(JSON.parse(body).error);
  return JSON.parse(body);
}

export function failure(text, retry) {
  return element("div", { className: "error", role: "alert" },
    element("p", {}, sentence(text)), retry && element("button", { onclick: retry }, "Try again"));
}

/** One question at a time: a new one ends the last, whose answer is then never shown. */
export class Asker {
  #open = null;

  cancel() {
    this.#open?.abort();
  }

  /** Shows `doing` in `place` meanwhile. Gives `{ answer }`, `{ error }`, or null if it was ended. */
  async ask(path, query, { place, doing, retry }) {
    this.cancel();
    const { signal } = (this.#open = new AbortController());
    const sign = element("p", { className: "loading", role: "status" }, `${doing}…`);
    fill(place, sign);
    const timer = setTimeout(
      () => sign.append(" This takes long. ", element("button", { onclick: retry }, "Try again")), 1000 * SLOW_SECONDS);
    const outcome = await get(path, query, signal).then((answer) => ({ answer }), (error) => ({ error: error.message }));
    clearTimeout(timer);
    sign.remove();
    if (signal.aborted) return null;
    if (outcome.answer) dispatchEvent(new CustomEvent("answered", { detail: outcome.answer }));
    return outcome;
  }
}
