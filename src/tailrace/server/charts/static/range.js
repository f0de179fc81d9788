// The choice of a range of time. The address has `range=1h`, `range=all`, or `from` and `to` in ms.

import { h, show } from "../web/dom.js";
import { HOUR, MINUTE } from "../web/time.js";
import { address, go } from "./address.js";

const DAY = 24 * HOUR;
const LAST_MS = 253_402_300_799_999;
const RANGES = new Map([
  ["1m", ["1 min", MINUTE]],
  ["15m", ["15 min", 15 * MINUTE]],
  ["1h", ["1 h", HOUR]],
  ["6h", ["6 h", 6 * HOUR]],
  ["24h", ["24 h", DAY]],
  ["7d", ["7 d", 7 * DAY]],
  ["30d", ["30 d", 30 * DAY]],
  ["1y", ["1 y", 365 * DAY]],
  ["all", ["All"]],
]);

/** Return the address's own range, as [from, to], if it has one. */
export function zoomed() {
  const [from, to] = ["from", "to"].map((name) => parseInt(address().get(name), 10));
  return from >= 0 && from < to && to <= LAST_MS ? [from, to] : null;
}

export function zoomTo(span) {
  const [from, to] = span ? [Math.floor(Math.max(span[0], 0)), Math.ceil(span[1])] : [];
  go({ from, to: to && Math.min(to, LAST_MS) });
}

/** Return the range as a part of a question to the server. */
export function askedRange() {
  const [span, name] = [zoomed(), address().get("range")];
  if (span) return { from_ms: span[0], to_ms: span[1] };
  return { last_ms: RANGES.get(name)?.[1], is_all: name === "all" };
}

export class RangeBar {
  #presets = h(".segments.ranges", { role: "group", "aria-label": "Range" });
  #moves = h(
    ".segments",
    { role: "group", "aria-label": "Move and zoom" },
    this.#button("‹", "Earlier", -0.5, -0.5),
    this.#button("−", "Zoom out", -0.5, 0.5),
    this.#button("+", "Zoom in", 0.25, -0.25),
    this.#button("›", "Later", 0.5, 0.5),
  );
  element = [this.#presets, this.#moves];

  constructor(timeline) {
    this.timeline = timeline;
  }

  /** `lengthMs` is that of a range that ends now, which the server may have chosen. */
  draw(lengthMs) {
    const chosen = address().get("range");
    const isPressed = (name, ms) =>
      !zoomed() && (RANGES.has(chosen) ? name === chosen : ms === lengthMs);
    const buttons = [...RANGES].map(([name, [text, ms]]) => {
      const onclick = () => go({ range: name, from: null, to: null });
      return h("button", { "aria-pressed": String(isPressed(name, ms)), onclick }, text);
    });
    show(this.#presets, buttons);
  }

  /** The two ends move by these shares of the length. */
  #button(text, label, fromShare, toShare) {
    const onclick = () => {
      const [from, to] = zoomed() ?? this.timeline.shown();
      zoomTo([from + (to - from) * fromShare, to + (to - from) * toShare]);
    };
    return h("button", { "aria-label": label, title: label, onclick }, text);
  }
}
