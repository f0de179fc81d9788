// Live charts with a choice of range. A zoom changes the address, and the server is asked again.

import { h, show } from "../web/dom.js";
import { HOUR, MINUTE, full } from "../web/time.js";
import { Timeline } from "../web/timeline.js";
import { Panels } from "./panels.js";
import { Poll } from "./poll.js";
import { RangeBar, askedRange, zoomTo, zoomed } from "./range.js";

const FINISHED_REST_MS = 10_000; // A past range changes only when a backlog comes.

export class Board {
  timeline = new Timeline();
  series = null;
  #panels = new Panels(this.timeline);
  #range = new RangeBar(this.timeline);
  #caption = h("span.muted.caption");
  #error = h("p.error.text", { role: "alert" });
  #csv = h("a.button", { download: "tailrace.csv" }, "Download CSV");
  #reset = h("button", { hidden: true, onclick: () => zoomTo(null) }, "Reset zoom");
  #poll = new Poll(
    (signal) => this.#read(signal),
    (error) => this.#fail(error),
  );
  #note = "";
  element = h(
    ".board",
    h(".bar", this.#range.element, this.#reset, h(".bar.push", this.#csv)),
    this.#caption,
    this.#error,
    this.#panels.element,
  );

  /** `load(range, signal)` asks the server, and returns {series, panels, name, note}. */
  constructor(load) {
    this.load = load;
    this.timeline.onZoom = zoomTo;
    this.#range.draw();
    addEventListener("appearance", () => this.series && this.#describe());
  }

  refresh() {
    this.element.ariaBusy = true;
    this.#reset.hidden = !zoomed();
    return this.#poll.now();
  }

  stop() {
    this.#poll.stop();
  }

  async #read(signal) {
    const range = { ...askedRange(), pixels: this.#panels.pixels() };
    const { series, panels, name, note } = await this.load(range, signal);
    signal.throwIfAborted();
    const { now_ms: nowMs, from_ms: from, to_ms: to } = (this.series = series);
    const isLive = to === nowMs;
    if (isLive) this.timeline.endAt(nowMs, to - from);
    else Object.assign(this.timeline, { span: [from, to], nowMs });
    this.timeline.zoomTo(null);
    this.#panels.draw(panels, series.bucket_ms);
    this.#range.draw(isLive ? to - from : null);
    this.#note = note;
    this.#describe();
    this.#csv.hidden = !panels.length;
    this.#csv.download = `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
    this.#csv.href = `/sql?format=csv&q=${encodeURIComponent(series.sql)}`;
    show(this.#error);
    this.element.ariaBusy = false;
    const cellMs = (to - from) / range.pixels;
    return zoomed() && to < nowMs ? FINISHED_REST_MS : Math.min(Math.max(cellMs, 1000), 5000);
  }

  #describe() {
    const { now_ms: nowMs, from_ms: from, to_ms: to, window_ms: windowMs } = this.series;
    const bucketMs = this.series.bucket_ms;
    const length = (ms) => (ms % HOUR ? `${ms / MINUTE} min` : `${ms / HOUR} h`);
    const text = (ms) => full(to - from > 10_000 ? ms - (ms % 1000) : ms);
    const windows = windowMs === HOUR ? "hourly" : `${windowMs / MINUTE}-minute`;
    const parts = [
      `${text(from)} to ${to === nowMs ? "now" : text(to)}`,
      windowMs
        ? `Means of ${length(bucketMs)} from ${windows} rows, shaded from min to max`
        : "Raw values, with every peak",
      this.#note,
    ];
    show(this.#caption, parts.filter(Boolean).join(" · "));
  }

  /** Charts of another question must not stay as if they were the answer. */
  #fail(error) {
    show(this.#error, error.message, error.body.fix && ` ${error.body.fix}`);
    show(this.#caption);
    this.#panels.draw([], 0);
    this.#csv.hidden = true;
    this.element.ariaBusy = false;
  }
}
