// Recent alerts and refused messages, of the fleet or of one factory.

import { h, show } from "../web/dom.js";
import { panel, table } from "../web/parts.js";
import { moment } from "../web/time.js";
import { Recent } from "./recent.js";
import { inWords, levelBadge } from "./words.js";

const LISTED = 50;

export const factoryLink = (id) => h("a.text", { href: `/?factory=${encodeURIComponent(id)}` }, id);

const when = (time) => h("td.nowrap.muted", moment(Date.parse(time)));
const alertKey = (it) =>
  [it.raised_at, it.factory_id, it.severity, it.reason, it.scope, it.source_timestamp].join(" ");
const refusalKey = (it) => `${it.received_at} ${it.reason} ${it.excerpt}`;

export class Logs {
  #bodies = [h(".scroll", { tabindex: 0 }), h(".scroll", { tabindex: 0 })];
  element = h(
    ".columns",
    panel("Recent alerts", this.#bodies[0]),
    panel("Refused messages", this.#bodies[1]),
  );

  constructor(path, { isFleet }) {
    const onChange = () => this.#draw();
    this.isFleet = isFleet;
    this.alerts = new Recent(path, "alerts", { keyOf: alertKey, limit: LISTED, onChange });
    this.refused = new Recent(path, "refused", { keyOf: refusalKey, limit: LISTED, onChange });
    addEventListener("appearance", onChange);
    this.#draw();
  }

  load() {
    this.alerts.load();
    this.refused.load();
  }

  apply(frame) {
    this.alerts.apply(frame);
    this.refused.apply(frame);
  }

  #draw() {
    const headings = ["Time", "Severity", ...(this.isFleet ? ["Factory"] : []), "Reason"];
    const alerts = (all) =>
      table(
        headings,
        all.map((alert) => this.#alertRow(alert)),
      );
    const refused = (all) => table(["Time", "Reason"], all.map(refusalRow));
    const none = this.isFleet
      ? "No message was refused in the last week."
      : "No refused message names this factory.";
    show(this.#bodies[0], this.alerts.content(alerts, "No alerts in the last week."));
    show(this.#bodies[1], this.refused.content(refused, none));
  }

  #alertRow(alert) {
    const kind = alert.scope === "past" ? "past" : "delivered late";
    const past =
      alert.source_timestamp && ` (${kind}: at ${moment(Date.parse(alert.source_timestamp))})`;
    return h(
      "tr.alert",
      { "data-key": alertKey(alert) },
      when(alert.raised_at),
      h("td", levelBadge(alert.severity)),
      this.isFleet && h("td.who", factoryLink(alert.factory_id)),
      h("td.text.what", inWords(alert.reason, alert.value), h("span.muted", past)),
    );
  }
}

function refusalRow(refusal) {
  const details = h("details", h("summary.text", refusal.reason), h("pre.text", refusal.excerpt));
  return h(
    "tr.refusal",
    { "data-key": refusalKey(refusal) },
    when(refusal.received_at),
    h("td", details),
  );
}
