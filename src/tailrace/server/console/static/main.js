// The SQL console.

import { h, show } from "../web/dom.js";
import { recall, remember } from "../web/memory.js";
import { panel, segments } from "../web/parts.js";
import { openShell } from "../web/shell.js";
import { Catalog } from "./catalog.js";
import { EXAMPLE, others } from "./drafts.js";
import { Editor } from "./editor.js";
import { isQuiet } from "./reasons.js";
import { Results } from "./results.js";
import { Run } from "./run.js";

const REDRAW_MS = 150;

let run = null;
let script = ""; // The editor's text when the run began.
let isRedrawDue = false;

const editor = new Editor(start);
const results = new Results({ onChange: redraw, onResume: send, onExample: () => offer(EXAMPLE) });
const catalog = new Catalog(offer, redraw, () => Boolean(run?.steps.some(isQuiet)));
const stop = h("button", { disabled: true, onclick: () => run.stop() }, "Stop");
// The second click of a double click is no wish to run the script twice.
const onclick = (event) => event.detail < 2 && start();
const go = h("button.primary", { onclick, title: "Ctrl+Enter" }, "Run");
const recent = h("select.recent", { "aria-label": "Other scripts", onchange: takeRecent });

function offer(sql) {
  editor.offer(sql);
  start();
}

function start() {
  if (run?.isBusy) return;
  run?.stop();
  script = editor.area.value;
  run = new Run(editor.chosen(), recall("from") === "start", redraw);
  send(0);
}

async function send(first) {
  const own = run;
  if (own.current) return;
  editor.clear();
  catalog.current = null; // It is from before this run, so it cannot explain it.
  await own.start(first, (step) => step.isPush && catalog.refresh());
  await catalog.refresh();
}

/** However fast rows come, the page is drawn a few times a second. */
function redraw() {
  [stop.disabled, go.disabled] = [run?.state !== "running", Boolean(run?.isBusy)];
  const step = run?.steps.findLast(({ error }) => error);
  if (step && !step.isBlamed) {
    step.isBlamed = true;
    editor.blame(step.error, script === editor.area.value ? run.placeOf(step) : null);
  }
  if (isRedrawDue) return;
  isRedrawDue = true;
  setTimeout(() => {
    isRedrawDue = false;
    results.draw(run, catalog.current);
  }, REDRAW_MS);
}

function listRecent() {
  const texts = new Set(others().map(({ text }) => text.trim()));
  [editor.area.value.trim(), ""].forEach((text) => texts.delete(text));
  const options = [...texts].map((text) => h("option", { value: text }, text.slice(0, 60)));
  show(recent, h("option", { value: "" }, "Other scripts"), options);
  recent.hidden = !texts.size;
}

function takeRecent() {
  if (recent.value) editor.offer(recent.value);
  recent.selectedIndex = 0;
}

const origins = [
  ["now", "From now"],
  ["start", "From the start"],
];
const tools = [
  recent,
  segments("Where queries start", origins, recall("from") ?? "now", (from) =>
    remember("from", from),
  ),
  h(".bar", stop, go),
];
const work = h(".work", panel("Editor", editor.element, tools), results.element);
openShell().append(h(".console", work, catalog.element));
results.draw(run, null);
listRecent();
editor.area.addEventListener("input", listRecent);
addEventListener("storage", listRecent);
addEventListener("appearance", redraw);
catalog.watch();
