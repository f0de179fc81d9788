// Every factory, worst first.

import { h, show } from "../web/dom.js";
import { NOTHING, badge, count, empty, number, panel, table } from "../web/parts.js";
import { json } from "../web/server.js";
import { API, now } from "./live.js";
import { Logs, factoryLink } from "./logs.js";
import { Trend } from "./trend.js";
import { ageText, inWords, levelBadge, statusBadge, toneOf, unknownText } from "./words.js";

const PAGE_ROWS = 50;
const HEADINGS = [
  "Factory",
  "Score",
  "Level",
  "Top cause",
  "Pipeline",
  "Sensor data#",
  "Heartbeat#",
];
const FILTERS = [
  ["Factories", null, () => true],
  ["Danger", "danger", (row) => row.level === "danger"],
  ["Warning", "warning", (row) => row.level === "warning"],
  ["Safe", "good", (row) => row.level === "safe"],
  ["Late or cut off", "none", (row) => row.pipeline_status !== "normal"],
];
const RANKS = { danger: 0, warning: 1, null: 2, safe: 3 };
const byName = new Intl.Collator("en", { numeric: true }).compare;
const worstFirst = (a, b) =>
  RANKS[a.level] - RANKS[b.level] || a.score - b.score || byName(a.factory_id, b.factory_id);

export class FleetView {
  path = API;
  #rows = new Map();
  #filter = FILTERS[0];
  #limit = PAGE_ROWS;
  #tiles = h(".tiles", { role: "group", "aria-label": "Filter" });
  #list = h(".fleet");
  #search = h("input", {
    type: "search",
    placeholder: "Find a factory",
    "aria-label": "Find a factory",
  });
  #trend = new Trend();
  #logs = new Logs(API, { isFleet: true });
  element = h(
    ".stack",
    this.#tiles,
    panel("Factories, worst first", this.#list, this.#search),
    this.#trend.element,
    this.#logs.element,
  );

  constructor() {
    this.#search.addEventListener("input", () => this.draw());
    this.#search.addEventListener(
      "keydown",
      ({ key }) => key === "Enter" && this.#list.querySelector("a")?.click(),
    );
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.#search) return;
      event.preventDefault();
      this.#search.focus();
    });
  }

  async load() {
    const { factories } = await json(`${API}/factories`);
    this.#rows = new Map(factories.map((row) => [row.factory_id, row]));
    this.#trend.forget();
    this.#logs.load();
  }

  apply(frame) {
    const fresh = frame.factories.filter(
      (row) => !(this.#rows.get(row.factory_id)?.updated_at > row.updated_at),
    );
    for (const row of fresh) this.#rows.set(row.factory_id, row);
    this.#trend.apply(fresh);
    this.#logs.apply(frame);
  }

  draw() {
    const all = [...this.#rows.values()].sort(worstFirst);
    const wanted = this.#search.value.trim().toLowerCase();
    const rows = all.filter(
      (row) => this.#filter[2](row) && row.factory_id.toLowerCase().includes(wanted),
    );
    show(
      this.#tiles,
      FILTERS.map((filter) => this.#tile(filter, all)),
    );
    show(
      this.#list,
      rows.length ? this.#table(rows) : all.length ? empty("No factory matches.") : welcome(),
    );
    this.#trend.element.hidden = !all.length;
    this.#trend.draw(all);
    const endangered = all.filter((row) => row.level === "danger").length;
    document.title = `${endangered ? `${endangered} in danger` : "Fleet"} · tailrace`;
  }

  #tile(filter, all) {
    const [name, tone, test] = filter;
    const onclick = () => {
      [this.#filter, this.#limit] = [filter === this.#filter ? FILTERS[0] : filter, PAGE_ROWS];
      this.draw();
    };
    const attributes = {
      "data-key": name,
      "aria-pressed": String(filter === this.#filter),
      onclick,
    };
    const total = all.filter(test).length;
    const heading = tone ? badge(tone, name) : h("span.muted", name);
    return h("button.tile", attributes, heading, h(total ? "b" : "b.muted", number(total)));
  }

  #table(rows) {
    const onclick = () => {
      this.#limit *= 4;
      this.draw();
    };
    const rest = rows.length - this.#limit;
    const more = h(
      ".bar.more",
      h("span.muted", count(rest, "more factory", "more factories")),
      h("button", { onclick }, "Show more"),
    );
    return [
      h(".rows", table(HEADINGS, rows.slice(0, this.#limit).map(factoryRow))),
      rest > 0 && more,
    ];
  }
}

function factoryRow(row) {
  const { top_cause: top, unknown_readings: unknown } = row;
  const isUnknown = row.level == null && unknown.length > 0;
  const cause = isUnknown ? unknownText(unknown) : top && inWords(top.reason, top.value);
  const meter = h(`progress.${toneOf(row.level)}`, {
    max: 100,
    value: row.score ?? 0,
    "aria-hidden": "true",
  });
  return h(
    "tr",
    { "data-key": row.factory_id },
    h("td.name", factoryLink(row.factory_id)),
    h("td.points", h("b", number(row.score)), meter),
    h("td.level", levelBadge(row.level)),
    h(cause ? "td.cause.text" : "td.cause.muted", cause ?? NOTHING),
    h("td.status", statusBadge(row.pipeline_status)),
    h("td.number.age", { "data-name": "sensors" }, ageText(row.last_sensor_reading_at, now())),
    h("td.number.age", { "data-name": "heartbeat" }, ageText(row.last_infra_state_at, now())),
  );
}

function welcome() {
  const ways = [
    h("code", "--mqtt URL"),
    " or ",
    h("code", "--simulate"),
    ", or send JSON Lines to ",
    h("code", "POST /factory/messages"),
  ];
  return empty("No factory has sent a message yet. Start the server with ", ways, ".");
}
