// The panel under the editor: messages, rows, and the reasons why there are none.

import { h, show } from "../web/dom.js";
import { badge, count, empty, number, panel, segments } from "../web/parts.js";
import { Graph } from "./graph.js";
import { grid } from "./grid.js";
import { reasonsFor } from "./reasons.js";

const QUIET_MS = 5000;
const SHOWN_MESSAGES = 8;
const STATES = {
  running: ["good", "Running"],
  done: ["none", "Done"],
  stopped: ["none", "Stopped"],
  failed: ["danger", "Failed"],
};

export class Results {
  #view = "table";
  #status = h("span.bar.muted");
  #notes = h("div");
  #rows = h(".scroll.rows", { tabindex: 0, role: "group", "aria-label": "Rows" });
  #graph = new Graph();
  #shown = [];

  constructor(onChange) {
    const views = segments(
      "View",
      [
        ["table", "Table"],
        ["chart", "Chart"],
      ],
      this.#view,
      (view) => {
        this.#view = view;
        onChange();
      },
    );
    this.element = panel(
      "Results",
      [this.#notes, this.#rows, this.#graph.element],
      this.#status,
      views,
    );
    addEventListener("appearance", () => (this.#shown = []));
  }

  draw(run, catalog) {
    const result = run?.result;
    const hasRows = result?.total > 0;
    const [isPush, isLive] = [Boolean(run?.query?.id), run?.state === "running"];
    show(this.#status, run && badge(...STATES[run.state]), result && tally(result));
    show(
      this.#notes,
      run
        ? [messages(run), why(run, catalog)]
        : empty("Run a statement, or pick a stream or table."),
    );
    this.#rows.hidden = !hasRows || this.#view !== "table";
    this.#graph.element.hidden = !hasRows || this.#view !== "chart";
    const shown = [result, result?.total, this.#view, isLive];
    if (!hasRows || shown.every((it, i) => it === this.#shown[i])) return;
    if (this.#view === "table") show(this.#rows, grid(result, { isPush, isLive }));
    else this.#graph.draw(result, isPush);
    this.#shown = shown;
  }
}

function tally({ total, rows }) {
  return (
    count(total, "row") + (total > rows.length ? `, the last ${number(rows.length)} kept` : "")
  );
}

function messages({ messages: all, result, state }) {
  const earlier = all.length - SHOWN_MESSAGES;
  if (!all.length)
    return (
      !result && empty({ running: "Waiting for the server…", done: "Done." }[state] ?? "No result.")
    );
  const items = all.slice(-SHOWN_MESSAGES).map((text) => h("li.text", text));
  return h("ul.messages", earlier > 0 && h("li.muted", count(earlier, "earlier statement")), items);
}

function why({ result, query, state }, catalog) {
  if (!result) return null;
  const isLive = state === "running";
  if (result.total && !(isLive && Date.now() - result.arrivals.at(-1) > QUIET_MS)) return null;
  const reasons = query && catalog && state !== "failed" ? reasonsFor(query, catalog) : [];
  const items = reasons.map(({ tone, text }) => h("li", badge(tone), h("span.text", text)));
  const title = result.total ? "No new rows" : isLive ? "No rows yet" : "No rows";
  return h(".why", h("h3", title), h("ul", items));
}
