// The alerts of the fleet or of one factory: those that fire, and then those that have ended.
// What fires is taken from the factories' rows, so no number of newer alerts can push it out.

import { h, show } from "../web/dom.js";
import { count, empty, panel, table } from "../web/parts.js";
import { moment } from "../web/time.js";
import { factoryPage } from "./live.js";
import { Recent } from "./recent.js";
import { CONCERNS, inWords, levelBadge, onNodes } from "./words.js";

const LISTED = 50;
const MOST_ROWS = 200;
const MOST_ALIKE = 3; // More factories than this that lack data in the same way share a row.

export const factoryLink = (id) => h("a.text", { href: factoryPage(id) }, id);

const at = (time) => moment(Date.parse(time));
const keyOf = (it) =>
  [it.raised_at, it.factory_id, it.severity, it.reason, it.source_timestamp].join(" ");
const rank = (it) =>
  it.isFiring ? 2 * CONCERNS.indexOf(it.concern) + (it.severity !== "danger") : 2 * CONCERNS.length;
const urgentFirst = (a, b) => rank(a) - rank(b) || Date.parse(b.raised_at) - Date.parse(a.raised_at);

export class Alerts {
  #rows = new Map();
  #tally = h("span.muted");
  #body = h(".scroll", { tabindex: 0 });

  /** Without a `factoryId`, these are the fleet's. */
  constructor(path, factoryId) {
    this.isFleet = !factoryId;
    const search = factoryId ? `&search=${encodeURIComponent(`FACTORY_ID=${factoryId}`)}` : "";
    const link = h("a", { href: `/alerts?alert=FACTORY${search}` }, "Acknowledge or mute");
    this.element = panel("Recent alerts", this.#body, this.#tally, link);
    this.element.classList.add("alerts");
    const [kindOf, onChange] = [(it) => it.concern, () => this.#paint()];
    this.log = new Recent(path, "alerts", { keyOf, kindOf, limit: LISTED, onChange });
    addEventListener("appearance", onChange);
  }

  draw(rows) {
    this.#rows = new Map(rows.map((row) => [row.factory_id, row]));
    this.log.add(this.#episodes().filter((it) => it.ended_at)); // A row soon forgets these.
    this.#paint();
  }

  #episodes() {
    return [...this.#rows.values()].flatMap(({ factory_id, alerts }) =>
      alerts.map((it) => ({ ...it, factory_id, isFiring: !it.ended_at })),
    );
  }

  #paint() {
    const firing = this.#episodes().filter((it) => it.isFiring);
    const draw = (all) => this.#table(all);
    show(this.#tally, firing.length ? `${firing.length} firing` : "");
    show(this.#body, this.log.content(draw, "No alerts in the last week.", firing));
  }

  #table(all) {
    const alerts = [...Map.groupBy(all, keyOf).values()].map(([it]) => this.#withState(it));
    const groups = [...Map.groupBy(alerts.sort(urgentFirst), likeness).values()];
    const rows = groups.flatMap((alike) =>
      this.isFleet && new Set(alike.map((it) => it.factory_id)).size > MOST_ALIKE
        ? [alike]
        : alike.map((it) => [it]),
    );
    const headings = ["State", "Severity", "Began", ...(this.isFleet ? ["Factory"] : []), "Reason"];
    const shown = rows.sort(([a], [b]) => urgentFirst(a, b)).slice(0, MOST_ROWS);
    return [
      table(
        headings,
        shown.map((alike) => this.#row(alike)),
      ),
      rows.length > MOST_ROWS && empty(`and ${rows.length - MOST_ROWS} more`),
    ];
  }

  /** The log may be read a moment before the row that has a new alert's episode. */
  #withState(alert) {
    const isOver = alert.ended_at || alert.source_timestamp;
    const isNewer = alert.raised_at > this.#rows.get(alert.factory_id)?.updated_at;
    return { isFiring: !isOver && isNewer, ...alert };
  }

  #row(alike) {
    const [alert] = alike;
    const ids = [...new Set(alike.map((it) => it.factory_id))];
    const kind = alert.scope === "past" ? "past" : "delivered late";
    const late = alert.source_timestamp && ` (${kind}: at ${at(alert.source_timestamp)})`;
    const what = inWords(alert.reason, alert.value) + onNodes(alert.node_id ? [alert.node_id] : []);
    const isShared = alike.length > 1;
    return h(
      alert.isFiring ? "tr.alert" : "tr.alert.over",
      { "data-key": isShared ? likeness(alert) : keyOf(alert) },
      h("td.state", stateOf(alike)),
      h("td.severity", levelBadge(alert.severity)),
      h("td.nowrap.muted", at(alike.at(-1).raised_at)),
      this.isFleet &&
        h("td.who", isShared ? count(ids.length, "factory", "factories") : factoryLink(ids[0])),
      h(
        "td.text.what",
        isShared
          ? h("details", h("summary", what), ids.map(factoryLink))
          : [what, h("span.muted", late)],
      ),
    );
  }
}

/** Alerts of missing data are alike if they fire together, or began in the same ten minutes. */
function likeness(it) {
  if (it.concern !== "missing_data") return keyOf(it);
  return [it.severity, it.reason, it.isFiring || it.raised_at.slice(0, 15)].join(" ");
}

function stateOf(alike) {
  const [{ isFiring, source_timestamp: isLate }] = alike;
  if (isFiring) return h("b", "Firing");
  const last = alike.flatMap((it) => it.ended_at ?? []).sort().at(-1);
  return h("span.muted", isLate ? "Reported late" : last ? `Ended ${at(last)}` : "Ended");
}
