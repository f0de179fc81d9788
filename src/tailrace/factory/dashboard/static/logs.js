// Recent alerts and refused messages, of the fleet or of one factory.

import { h, show } from "../web/dom.js";
import { empty, panel, table } from "../web/parts.js";
import { json } from "../web/server.js";
import { moment } from "../web/time.js";
import { inWords, levelBadge } from "./words.js";

const LISTED = 50;

export const factoryLink = (id) => h("a.text", { href: `/?factory=${encodeURIComponent(id)}` }, id);

const when = (time) => h("td.nowrap.muted", moment(Date.parse(time)));
const alertKey = (it) => `${it.raised_at} ${it.factory_id} ${it.severity} ${it.reason} ${it.scope}`;
const refusalKey = (it) => `${it.received_at} ${it.reason} ${it.excerpt}`;

/** Put new entries first. One that was both read and sent is kept once. */
export function joined(fresh, old, keyOf, limit = LISTED) {
  return [...new Map([...fresh, ...old].map((it) => [keyOf(it), it])).values()].slice(0, limit);
}

export class Logs {
  #alerts = [];
  #refused = [];
  #bodies = [h(".scroll", { tabindex: 0 }), h(".scroll", { tabindex: 0 })];
  element = h(".columns", panel("Recent alerts", this.#bodies[0]), panel("Refused messages", this.#bodies[1]));

  constructor(path, { isFleet }) {
    Object.assign(this, { path, isFleet });
    addEventListener("appearance", () => this.#draw());
  }

  async load() {
    const [{ alerts }, { refused }] = await Promise.all([json(`${this.path}/alerts`), json(`${this.path}/refused`)]);
    [this.#alerts, this.#refused] = [alerts, refused];
    this.#draw();
  }

  apply({ alerts, refused }) {
    if (!alerts.length && !refused.length) return;
    this.#alerts = joined(alerts, this.#alerts, alertKey);
    this.#refused = joined(refused, this.#refused, refusalKey);
    this.#draw();
  }

  #draw() {
    const alerts = this.#alerts.map((alert) => this.#alertRow(alert));
    const refused = this.#refused.map(refusalRow);
    const headings = ["Time", "Severity", ...(this.isFleet ? ["Factory"] : []), "Reason"];
    const none = this.isFleet ? "No message was refused in the last week." : "No refused message names this factory.";
    show(this.#bodies[0], alerts.length ? table(headings, alerts) : empty("No alerts in the last week."));
    show(this.#bodies[1], refused.length ? table(["Time", "Reason"], refused) : empty(none));
  }

  #alertRow(alert) {
    const past = alert.source_timestamp && ` (past: at ${moment(Date.parse(alert.source_timestamp))})`;
    return h("tr.alert", { "data-key": alertKey(alert) },
      when(alert.raised_at),
      h("td", levelBadge(alert.severity)),
      this.isFleet && h("td.who", factoryLink(alert.factory_id)),
      h("td.text.what", inWords(alert.reason, alert.value), h("span.muted", past)));
  }
}

function refusalRow(refusal) {
  const details = h("details", h("summary.text", refusal.reason), h("pre.text", refusal.excerpt));
  return h("tr.refusal", { "data-key": refusalKey(refusal) }, when(refusal.received_at), h("td", details));
}
