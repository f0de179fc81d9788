// The charts of any stream or table: `/charts?source=NAME`, with `by`, `key`, `column` and a range.

import { h, show } from "../web/dom.js";
import { empty } from "../web/parts.js";
import { openShell } from "../web/shell.js";
import { address, go, listsIn, onAddress } from "./address.js";
import { alertButton } from "./alert-form.js";
import { Board } from "./board.js";
import { Picker } from "./picker.js";
import { Poll, ask, followPulse } from "./poll.js";

const MOST_KEYS = 8;
const MOST_COLUMNS = 24;
const AFRESH = { by: null, key: null, column: null, from: null, to: null };

const sources = h("select", {
  "aria-label": "Stream or table",
  onchange: () => go({ ...AFRESH, source: sources.value }),
});
const asked = () => address().get("source");
const by = new Picker("A line for each", 8, (names) =>
  go({ by: names.length ? names : "", key: null }),
);
const columns = new Picker("Columns", MOST_COLUMNS, (column) => go({ column }));
const keys = new Picker(
  "Lines",
  MOST_KEYS,
  (key) => go({ key }),
  () => board.refresh(),
);
const pickers = h(".bar", by.element, keys.element, columns.element);
const waiting = h(".panel", { hidden: true });
const board = new Board(load);
let latest = null;

async function load(range, signal) {
  const [source, params] = [asked(), address()];
  const question = {
    ...range,
    source,
    by: params.has("by") ? params.getAll("by").filter(Boolean) : null,
    columns: params.has("column") ? params.getAll("column") : null,
    keys: listsIn("key").slice(0, MOST_KEYS),
    search: keys.search(),
  };
  const reply = await ask("/charts/series", question, signal);
  const { series } = (latest = reply);
  const labelOf = (key) => key.map((part) => part || "(none)").join(" ");
  const byName = Map.groupBy(series.tracks, ({ name }) => name);
  const panels = [...byName].map(([name, own]) => {
    own.forEach((track) => (track.label = labelOf(track.key)));
    const tools = alertButton(() => alertOf(source, name));
    return { id: JSON.stringify([source, name]), title: name, tracks: own, tools };
  });
  const drawn = new Map(series.tracks.map(({ key }) => [JSON.stringify(key), labelOf(key)]));
  const found = new Map([
    ...drawn,
    ...reply.keys.map((key) => [JSON.stringify(key), labelOf(key)]),
  ]);
  const named = (names) => new Map(names.map((name) => [name, name]));
  by.draw(named([...reply.by, ...reply.columns]), reply.by, reply.by.join(", ") || "nothing");
  const total = `${found.size}${reply.has_more_keys ? "+" : ""}`;
  keys.draw(found, [...drawn.keys()], `${drawn.size} of ${total}`);
  keys.element.hidden = !reply.by.length;
  columns.draw(
    named(reply.columns),
    [...byName.keys()],
    `${byName.size} of ${reply.columns.length}`,
  );
  const why = reply.columns.length
    ? `${source} has no record in this range. A chart appears with the first.`
    : `${source} has no column of numbers, text or booleans to draw.`;
  show(waiting, empty(why));
  waiting.hidden = panels.length > 0;
  return { series, panels, name: source, note: reply.note };
}

/** The alert watches every key, also those that the chart leaves out. */
function alertOf(source, column) {
  const tracks = latest.series.tracks.filter(({ name }) => name === column);
  const isText = latest.text_columns.includes(column);
  return {
    target: { title: column, source, column, by: latest.by, isText },
    tracks,
    series: latest.series,
  };
}

const listing = new Poll(async (signal) => {
  const all = await ask("/charts/sources", {}, signal);
  const first = all.find(([name, kind]) => name !== "KSQL_PROCESSING_LOG" && kind !== "alert");
  if (!asked() && first) go({ source: first[0] }, { isSmall: true });
  const option = ([name, kind]) =>
    h("option", { value: name, "data-key": name }, `${name} (${kind})`);
  show(sources, all.map(option));
  sources.value = asked();
  return 3000;
});

function follow() {
  const source = asked();
  board.element.hidden = pickers.hidden = !source;
  waiting.hidden = Boolean(source);
  document.title = `${source ?? "Charts"} · tailrace`;
  sources.value = source;
  if (source) return board.refresh();
  board.stop();
  const link = h("a", { href: "/console" }, "SQL console");
  show(waiting, empty("Waiting for a stream or a table. Create one in the ", link, "."));
}

openShell().append(h(".bar", h("h1", "Charts"), sources, pickers), board.element, waiting);
onAddress(follow);
follow();
listing.now();
followPulse();
