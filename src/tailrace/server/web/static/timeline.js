// The span of time that some charts share, along with their cursor and zoom.

import { h } from "./dom.js";

let made = 0;

export class Timeline {
  key = `timeline-${made++}`;
  charts = [];
  span = [0, 1];
  nowMs = 0;
  isTime = true;
  reset = h("button", { hidden: true, onclick: () => this.zoomTo(null, true) }, "Reset zoom");
  onZoom = null; // If set, it is told of each zoom, so that finer data can be loaded.
  #zoom = null;

  /** A little room after the present keeps the newest value off the frame. */
  endAt(nowMs, lengthMs) {
    this.span = [nowMs - lengthMs, nowMs + lengthMs / 200];
    this.nowMs = nowMs;
  }

  shown() {
    return this.#zoom ?? this.span;
  }

  zoomTo(span, isByUser = false) {
    if (span && span[1] - span[0] < 5) return; // An axis has no ticks finer than a millisecond.
    this.#zoom = span;
    this.reset.hidden = !span;
    for (const chart of this.charts) chart.repaint();
    if (isByUser) this.onZoom?.(span);
  }
}
