// Each node's last real readings, which the score is reckoned from.

import { h, show } from "../web/dom.js";
import { NOTHING, empty, number, panel, table } from "../web/parts.js";
import { duration } from "../web/time.js";
import { READINGS } from "./words.js";

export const SILENT_MS = 120_000; // A node is left out this far behind the newest reading.

const HEADINGS = ["Node", ...[...READINGS.values()].map(([label]) => `${label}#`)];
const UNITS = [...READINGS.values()].map(([, unit]) => unit);

export class Readings {
  #body = h(".scroll", { tabindex: 0 });
  element = panel("Last readings", this.#body);

  draw(held, rules, nowMs) {
    const cell = (value, unit, ageMs) => {
      if (value == null) return h("td.number.muted", NOTHING);
      const isOld = ageMs > rules.sensor_age_seconds[0] * 1000;
      const text = `${number(value)}${unit}`;
      return isOld ? h("td.number.muted", `${text}, ${duration(ageMs)} ago`) : h("td.number", text);
    };
    const rows = Object.entries(held?.nodes ?? {}).map(([id, { values, times_ms: times }]) =>
      h(
        "tr",
        { "data-key": id },
        h("td.text", id),
        values.map((value, i) => cell(value, UNITS[i], nowMs - times[i])),
      ),
    );
    show(this.#body, rows.length ? table(HEADINGS, rows) : empty("No reading has come yet."));
  }
}
