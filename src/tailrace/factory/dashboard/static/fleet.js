// Every factory, worst first.

import { h, show } from "../web/dom.js";
import { NOTHING, badge, count, empty, number, panel, table } from "../web/parts.js";
import { json } from "../web/server.js";
import { Alerts, factoryLink } from "./alerts.js";
import { API, factoryPage, now } from "./live.js";
import { Refusals } from "./refusals.js";
import { Trend } from "./trend.js";
import {
  CONCERNS,
  ageText,
  causeText,
  levelBadge,
  statusBadge,
  toneOf,
  unknownText,
} from "./words.js";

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
  ["Late or cut off", "none", (row) => row.data_status !== "normal"],
];
const RANKS = { danger: 0, warning: 1, null: 2, safe: 3 };
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Return the most urgent cause that is enough for the factory's level on its own, if any is. */
const gravest = ({ causes, level }) =>
  causes
    .filter((it) => it.source === "gate" && it.severity === level)
    .sort((a, b) => CONCERNS.indexOf(a.concern) - CONCERNS.indexOf(b.concern))[0];
const urgency = (row) => CONCERNS.indexOf((gravest(row) ?? row.top_cause)?.concern);

/** A fire scores 49 and a factory that is cut off 0, so what was measured goes before the score. */
const worstFirst = (a, b) =>
  RANKS[a.level] - RANKS[b.level] ||
  (RANKS[a.level] < RANKS.null && urgency(a) - urgency(b)) ||
  a.score - b.score ||
  byName(a.factory_id, b.factory_id);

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
  #alerts = new Alerts(API);
  #refusals = new Refusals(API, "No message was refused in the last week.");
  element = h(
    ".stack",
    this.#tiles,
    this.#alerts.element,
    panel("Factories, worst first", this.#list, this.#search),
    this.#trend.element,
    this.#refusals.element,
  );

  /** `asked` is the query of the page's address, where `#choose` keeps what was chosen. */
  constructor(asked) {
    this.#filter = FILTERS.find(([name]) => name === asked.get("filter")) ?? FILTERS[0];
    this.#limit = Math.max(Number(asked.get("rows")) || 0, PAGE_ROWS);
    this.#search.value = asked.get("search") ?? "";
    this.#search.addEventListener("input", () => this.#choose(this.#filter, this.#limit));
    this.#search.addEventListener("keydown", ({ key }) => key === "Enter" && this.#openMatch());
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
    this.#alerts.log.load();
    this.#refusals.log.load();
  }

  apply(frame) {
    const fresh = frame.factories.filter(
      (row) => !(this.#rows.get(row.factory_id)?.updated_at > row.updated_at),
    );
    for (const row of fresh) this.#rows.set(row.factory_id, row);
    this.#trend.apply(fresh);
    this.#alerts.log.apply(frame);
    this.#refusals.log.apply(frame);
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
    this.#alerts.draw(all);
    this.#alerts.element.hidden = this.#trend.element.hidden = !all.length;
    this.#trend.draw(all);
    const endangered = all.filter((row) => row.level === "danger").length;
    document.title = `${endangered ? `${endangered} in danger` : "Fleet"} · tailrace`;
  }

  #choose(filter, limit) {
    [this.#filter, this.#limit] = [filter, limit];
    const chosen = [
      ["filter", filter !== FILTERS[0] && filter[0]],
      ["search", this.#search.value],
      ["rows", limit > PAGE_ROWS && limit],
    ];
    const url = new URL(location);
    url.search = new URLSearchParams(chosen.filter(([, value]) => value));
    this.draw();
    history.replaceState(null, "", url);
  }

  /** Open the factory that has exactly the name that was typed, or else the first in the list. */
  #openMatch() {
    const typed = this.#search.value.trim();
    const isSame = (id) => id.toLowerCase() === typed.toLowerCase();
    const named = this.#rows.has(typed) ? typed : [...this.#rows.keys()].find(isSame);
    if (named) location.assign(factoryPage(named));
    else this.#list.querySelector("a")?.click();
  }

  #tile(filter, all) {
    const [name, tone, test] = filter;
    const onclick = () => this.#choose(filter === this.#filter ? FILTERS[0] : filter, PAGE_ROWS);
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
      const shown = this.#limit;
      this.#choose(this.#filter, shown * 4);
      // The button goes when nothing is left, and the first new row then takes the focus.
      if (!this.#list.querySelector(".more")) this.#list.querySelectorAll("a")[shown]?.focus();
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
  const cause = isUnknown ? unknownText(unknown) : top && causeText(top);
  const grave = gravest(row); // A fire must still show when being cut off takes more points.
  const also = grave && grave.concern !== top.concern && grave.concern === CONCERNS[0];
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
    h(cause ? "td.cause.text" : "td.cause.muted", cause ?? NOTHING, also && h("div", causeText(grave))),
    h("td.status", statusBadge(row.data_status)),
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
