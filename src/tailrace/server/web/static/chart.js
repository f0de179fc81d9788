// A panel with a chart, a legend that reads values at the cursor, and a tooltip.

import { h, show } from "./dom.js";
import { laneEntry } from "./lanes.js";
import { columnsOf, nextStop, pointAt } from "./lines.js";
import { NOTHING, number, panel } from "./parts.js";
import { MOST_LINES, plotOptions } from "./plot.js";
import { duration, moment, period } from "./time.js";

const WIDEN_GAPS = 2; // uPlot's NULL_EXPAND: other lines' times must not narrow a gap.
const KEY_STEPS = 60;
const LEAST_PEAK = 0.04; // Of the value axis. Arrow keys stop at a peak or dip of this size.
const BLANK = {
  lines: [],
  lanes: [],
  marks: [],
  guides: [],
  gapMs: Infinity,
  bucketMs: 0,
  note: "",
};

export class Chart {
  content = BLANK;
  #plot = null;
  #shape = "";
  #data = [[]];
  #legend = h(".legend");
  #tip = h(".tip", { hidden: true, role: "status" });
  #note = h("p.note");
  #sizes = new ResizeObserver(() => this.#resize());
  #restyle = () => this.#plot && this.#rebuild();

  constructor(
    title,
    timeline,
    { unit = "", digits = 2, range = [], leastSpan = 0, hue = 0, isStrip = false } = {},
  ) {
    Object.assign(this, { timeline, unit, digits, range, leastSpan, hue, isStrip });
    const label = `${title} chart. Arrow keys move the cursor.`;
    const attributes = { tabindex: 0, role: "group", "aria-label": label };
    const listeners = {
      onkeydown: (event) => this.#onKey(event),
      onblur: () => this.#moveCursor(-10),
    };
    this.frame = h(
      isStrip ? ".plot.strip" : ".plot",
      { ...attributes, ...listeners },
      this.#note,
      this.#tip,
    );
    this.element = panel(title, this.frame, this.#legend);
    timeline.charts.push(this);
    this.#sizes.observe(this.frame);
    addEventListener("appearance", this.#restyle);
  }

  close() {
    this.timeline.charts = this.timeline.charts.filter((chart) => chart !== this);
    this.#sizes.disconnect();
    removeEventListener("appearance", this.#restyle);
    this.#plot?.destroy();
    this.element.remove();
  }

  /**
   * `content` has the keys of BLANK. A line is {label, points}. It may have a `hue`, a `gapMs` of
   * its own, or `isStep` and `untilMs`. lanes.js says what a lane is.
   */
  draw(content) {
    const lines = content.lines
      .slice(0, MOST_LINES)
      .map((line, i) => ({ hue: this.hue + i, ...line }));
    this.content = { ...BLANK, ...content, lines, unshown: content.lines.length - lines.length };
    const tables = lines.map((line) => columnsOf(line.points, this.#rules(line)));
    this.#data = tables.length
      ? uPlot.join(
          tables,
          tables.map((it) => it.map(() => WIDEN_GAPS)),
        )
      : [[], []];
    const { lanes, bucketMs, note } = this.content;
    const hues = lines.map((line) => line.hue);
    const shape = `${hues} ${lanes.length} ${bucketMs > 0} ${this.timeline.isTime}`;
    const hasData = lines.some((it) => it.points.length) || lanes.some((it) => it.bands.length);
    show(this.#note, hasData ? "" : note);
    if (shape === this.#shape) this.repaint();
    else this.#rebuild();
    this.#shape = shape;
  }

  repaint() {
    this.#plot?.setData(this.#padded());
    this.#read();
  }

  size() {
    return { width: this.frame.clientWidth || 300, height: this.frame.clientHeight || 150 };
  }

  #rules(line) {
    return { ...this.content, ...line };
  }

  /** uPlot draws no axes without two times. */
  #padded() {
    if (this.#data[0].length > 1) return this.#data;
    const [time = this.timeline.span[0]] = this.#data[0];
    return this.#data.map((column, i) => (i ? [column[0] ?? null, null] : [time, time + 1]));
  }

  #resize() {
    const size = this.size();
    if (this.#plot && (size.width !== this.#plot.width || size.height !== this.#plot.height))
      this.#plot.setSize(size);
  }

  #rebuild() {
    this.#plot?.destroy();
    this.#plot = new uPlot(
      plotOptions(this, () => this.#read()),
      this.#padded(),
      this.frame,
    );
    this.#read();
  }

  #read() {
    const left = this.#plot?.cursor.left ?? -1;
    const time = left < 0 ? null : this.#plot.posToVal(left, "x");
    const { lines, unshown } = this.content;
    const points = lines.map((line) =>
      time === null ? this.#current(line) : pointAt(line.points, time, this.#rules(line)),
    );
    const entries = lines.map((line, i) =>
      h("span", key(line), h("b", this.#text(points[i]?.[1])), time === null && this.#age(line)),
    );
    const states = this.content.lanes.map((it) => laneEntry("span", it, time, this.timeline.nowMs));
    show(this.#legend, entries, states, unshown > 0 && h("span", `and ${unshown} more`));
    this.#tip.hidden = time === null || !this.frame.matches(":hover, :focus-visible");
    if (!this.#tip.hidden) this.#showTip(left, time, points);
  }

  /** The last value, unless it is too old to stand for now. A bucket takes a while to be written. */
  #current(line) {
    const { points, gapMs, bucketMs, isStep } = this.#rules(line);
    const last = points.at(-1);
    if (isStep) return this.timeline.shown()[1] >= this.timeline.nowMs ? last : undefined;
    return last && this.timeline.nowMs - last[0] <= gapMs + 1.3 * bucketMs ? last : undefined;
  }

  /** A step line's last value stands in the legend with its age, unless it is known to hold now. */
  #age(line) {
    const [last, { nowMs }] = [this.#current(line), this.timeline];
    return line.isStep && last && !(line.untilMs >= nowMs) && `${duration(nowMs - last[0])} ago`;
  }

  #showTip(left, time, points) {
    const { lines, lanes, marks, bucketMs } = this.content;
    const mark = marks.find(({ from, to }) => from <= time && time < to);
    const start = time - (time % bucketMs);
    const at = points.find(Boolean)?.[0] ?? time;
    const when = bucketMs
      ? period(start, start + bucketMs)
      : this.timeline.isTime
        ? moment(at)
        : `Row ${number(at, 0)}`;
    const rows = lines.map((line, i) => h("div", key(line), this.#figures(points[i])));
    rows.push(...lanes.map((lane) => laneEntry("div", lane, time)));
    show(this.#tip, h("strong", when), rows, mark && h(`div.quality.${mark.kind}`, mark.detail));
    const x = this.#plot.over.offsetLeft + left;
    const fitsRight = x + 14 + this.#tip.offsetWidth < this.frame.clientWidth;
    this.#tip.style.left = `${fitsRight ? x + 14 : Math.max(0, x - 14 - this.#tip.offsetWidth)}px`;
  }

  #figures(point) {
    if (!point) return h("b", "no data");
    const [low, high] = point.slice(2).map((value) => number(value, this.digits));
    return [h("b", this.#text(point[1])), high && h("span.muted", `${low} to ${high}`)];
  }

  #text(value) {
    return value == null ? NOTHING : `${number(value, this.digits)}${this.unit}`;
  }

  #onKey(event) {
    if (!this.#plot) return;
    if (event.key === "Escape") this.#moveCursor(-10);
    const [, to] = this.timeline.shown();
    const margin = this.content.bucketMs ? 1 : 0.01;
    const end = this.#plot.valToPos(Math.min(this.timeline.nowMs || to, to), "x") - margin;
    const step = (direction) => (this.#plot.cursor.left < 0 ? end : this.#stepped(direction));
    const moves = {
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      Home: () => margin,
      End: () => end,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.#moveCursor(Math.min(Math.max(moves[event.key](), margin), end));
  }

  /** Return the cursor's position after one step: a bucket, or less than a step if a line peaks. */
  #stepped(direction) {
    const { lines, bucketMs } = this.content;
    const [from, to] = this.timeline.shown();
    const time = this.#plot.posToVal(this.#plot.cursor.left, "x");
    if (bucketMs) return this.#plot.valToPos(time + direction * bucketMs, "x");
    const length = (direction * (to - from)) / KEY_STEPS;
    const past = time + length / 1e4; // Rounding must not leave the cursor short of its own point.
    const { min, max } = this.#plot.scales.y;
    const stops = lines.map((line) =>
      nextStop(line.points, past, time + length, (max - min) * LEAST_PEAK, this.#rules(line)),
    );
    const nearest = direction > 0 ? Math.min : Math.max;
    return this.#plot.valToPos(nearest(time + length, ...stops), "x");
  }

  #moveCursor(left) {
    this.#plot?.setCursor({ left, top: left < 0 ? left : 10 }, true, true);
  }
}

const key = (line) => [h(`i.swatch.hue-${line.hue}`), line.label && h("span.text", line.label)];
