// The panel under the editor: what each statement of a run has given, in order.

import { h, show } from "../web/dom.js";
import { badge, count, empty, number, panel, segments } from "../web/parts.js";
import { Graph } from "./graph.js";
import { grid } from "./grid.js";
import { progress } from "./progress.js";
import { isQuiet, reasonsFor } from "./reasons.js";

const SHOWN_PLAIN = 50; // Statements that only succeeded. Earlier ones are counted.
const STATES = {
  running: ["good", "Running"],
  done: ["none", "Done"],
  stopped: ["none", "Stopped"],
  ended: ["warning", "Ended from elsewhere"],
  unknown: ["warning", "Outcome unknown"],
  failed: ["danger", "Failed"],
};

export class Results {
  #view = "table";
  #status = h("span.bar.muted");
  #notes = h("div");
  #list = h("div");
  #sections = new Map(); // By step.

  constructor({ onChange, onResume, onExample }) {
    Object.assign(this, { onResume, onExample });
    const choices = [
      ["table", "Table"],
      ["chart", "Chart"],
    ];
    const views = segments("View", choices, this.#view, (view) => {
      this.#view = view;
      onChange();
    });
    this.element = panel("Results", [this.#notes, this.#list], this.#status, views);
    addEventListener("appearance", () => this.#sections.forEach((it) => (it.drawn = [])));
  }

  draw(run, catalog) {
    const sent = run?.steps.filter(({ state }) => state !== "waiting") ?? [];
    const withRows = sent.filter(({ table }) => table);
    const plain = sent.filter((it) => it.state === "done" && !it.table && !it.warnings.length);
    const hidden = new Set(plain.slice(0, -SHOWN_PLAIN));
    const lone = withRows.length === 1 && withRows[0].table;
    show(this.#status, run && badge(...STATES[run.state]), lone && tally(lone));
    show(
      this.#notes,
      run ? progress(run, this.onResume) : this.#welcome(),
      run?.steps.length === 0 && empty("There is no statement to run."),
      hidden.size > 0 && h("p.muted.earlier", `${count(hidden.size, "earlier statement")} done.`),
    );
    const steps = new Set(sent.filter((step) => !hidden.has(step)));
    for (const [step, section] of this.#sections) {
      if (steps.has(step)) continue;
      section.close();
      this.#sections.delete(step);
    }
    for (const step of steps) {
      if (!this.#sections.has(step)) this.#sections.set(step, new Section(this.#list));
      this.#sections.get(step).draw(step, this.#view, catalog, run.steps.length > 1);
    }
  }

  #welcome() {
    const onclick = (event) => event.detail < 2 && this.onExample();
    return h(
      ".welcome",
      empty("Run a statement, or pick a stream or table."),
      h("button", { onclick }, "Run an example"),
    );
  }
}

/** What one statement has given. Its rows are drawn again only when they have changed. */
class Section {
  drawn = [];
  #notes = h("div");
  #rows = h(".scroll.rows", { tabindex: 0, role: "group", "aria-label": "Rows" });
  #graph = null;
  #element = h(".step", this.#notes, this.#rows);

  constructor(parent) {
    parent.append(this.#element);
  }

  draw(step, view, catalog, isOneOfMany) {
    const { table, state, isPush } = step;
    show(
      this.#notes,
      isOneOfMany && heading(step),
      messages(step, isOneOfMany),
      why(step, catalog),
    );
    const hasRows = table?.total > 0;
    const isChart = hasRows && view === "chart" && step.header !== null;
    this.#rows.hidden = !hasRows || isChart;
    if (isChart && !this.#graph) this.#element.append((this.#graph = new Graph(step)).element);
    if (this.#graph) this.#graph.element.hidden = !isChart;
    const drawn = [table?.total, view, state];
    if (!hasRows || drawn.every((it, i) => it === this.drawn[i])) return;
    if (isChart) this.#graph.draw();
    else show(this.#rows, grid(table, { isPush, isLive: state === "running" }));
    this.drawn = drawn;
  }

  close() {
    this.#graph?.close();
    this.#element.remove();
  }
}

function heading({ statement, state, table }) {
  return h(
    ".heading",
    h("span.muted", `Line ${statement.line}`),
    h("code", statement.text.slice(0, 200)),
    state !== "done" && badge(...STATES[state]),
    table && h("span.muted", tally(table)),
  );
}

function tally({ total, rows }) {
  const kept = total > rows.length ? `, the last ${number(rows.length)} kept` : "";
  return count(total, "row") + kept;
}

function messages({ messages: all, warnings, error, table, state }, isOneOfMany) {
  const items = [
    ...all.map((text) => h("li.text", text)),
    ...warnings.map((text) => h("li", badge("warning"), h("span.text", text))),
    ...(error ? [h("li", badge("danger"), h("span.text", error.cause))] : []),
  ];
  if (items.length) return h("ul.messages", items);
  const text = { running: "Waiting for the server…", done: "Done." }[state] ?? "No result.";
  return !table && !isOneOfMany && empty(text);
}

function why(step, catalog) {
  if (!isQuiet(step)) return null;
  const reasons = step.header && catalog ? reasonsFor(step, catalog) : [];
  const items = reasons.map(({ tone, text }) => h("li", badge(tone), h("span.text", text)));
  const isLive = step.state === "running";
  const title = step.table.total ? "No new rows" : isLive ? "No rows yet" : "No rows";
  return h(".why", h("h3", title), h("ul", items));
}
