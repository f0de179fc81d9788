// The SQL console.

import { h } from "../web/dom.js";
import { recall, remember } from "../web/memory.js";
import { panel, segments } from "../web/parts.js";
import { openShell } from "../web/shell.js";
import { Catalog } from "./catalog.js";
import { Editor } from "./editor.js";
import { Results } from "./results.js";
import { Run } from "./run.js";

const REDRAW_MS = 150;

const editor = new Editor(start);
const results = new Results(redraw);
const catalog = new Catalog((sql) => {
  editor.offer(sql);
  start();
}, redraw);
const stop = h("button", { disabled: true, onclick: () => run.stop() }, "Stop");
let run = null;
let isRedrawDue = false;

async function start() {
  run?.stop();
  editor.clear();
  const script = editor.area.value;
  const own = (run = new Run(editor.chosen(), recall("from") === "start", redraw));
  redraw();
  setTimeout(() => own.state === "running" && catalog.refresh(), REDRAW_MS); // To list the new query.
  await own.start();
  if (own.failure)
    editor.blame(own.failure.error, script === editor.area.value ? own.failure.place : null);
  await catalog.refresh();
}

/** However fast rows come, the page is drawn a few times a second. */
function redraw() {
  stop.disabled = run?.state !== "running";
  if (isRedrawDue) return;
  isRedrawDue = true;
  setTimeout(() => {
    isRedrawDue = false;
    results.draw(run, catalog.current);
  }, REDRAW_MS);
}

const origins = [
  ["now", "From now"],
  ["start", "From the start"],
];
const tools = [
  segments("Where queries start", origins, recall("from") ?? "now", (from) =>
    remember("from", from),
  ),
  h(".bar", stop, h("button.primary", { onclick: start, title: "Ctrl+Enter" }, "Run")),
];
const work = h(".work", panel("Editor", editor.element, tools), results.element);
openShell().append(h(".console", work, catalog.element));
results.draw(run, null);
addEventListener("appearance", redraw);
catalog.watch();
