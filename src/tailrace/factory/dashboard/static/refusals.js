// Recently refused messages, of the fleet or of one factory.

import { h, show } from "../web/dom.js";
import { panel, table } from "../web/parts.js";
import { moment } from "../web/time.js";
import { Recent } from "./recent.js";

const LISTED = 50;

const keyOf = (it) => `${it.received_at} ${it.reason} ${it.excerpt}`;

export class Refusals {
  #body = h(".scroll", { tabindex: 0 });
  element = panel("Refused messages", this.#body);

  constructor(path, whenEmpty) {
    const rows = (all) => table(["Time", "Reason"], all.map(refusalRow));
    const onChange = () => show(this.#body, this.log.content(rows, whenEmpty));
    this.log = new Recent(path, "refused", { keyOf, limit: LISTED, onChange });
    addEventListener("appearance", onChange);
    onChange();
  }
}

function refusalRow(refusal) {
  const details = h("details", h("summary.text", refusal.reason), h("pre.text", refusal.excerpt));
  return h(
    "tr.refusal",
    { "data-key": keyOf(refusal) },
    h("td.nowrap.muted", moment(Date.parse(refusal.received_at))),
    h("td", details),
  );
}
