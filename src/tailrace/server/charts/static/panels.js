// The server's tracks as a grid of charts on one timeline.

import { Chart } from "../web/chart.js";
import { h, show } from "../web/dom.js";
import { number } from "../web/parts.js";

const LANE_PIXELS = 30;
const AXIS_PIXELS = 34;

/**
 * A panel is {id, title, tracks, hue, note, tools}. Each track is the server's, with a `label`.
 * `tools` go in its heading, and `note` under it.
 */
export class Panels {
  element = h(".panels");
  #charts = new Map();

  constructor(timeline) {
    this.timeline = timeline;
  }

  /** The width of a chart. Before the first is drawn, that of the whole grid will do. */
  pixels() {
    const width = this.element.firstChild?.clientWidth || this.element.clientWidth || 800;
    return Math.min(Math.max(Math.round(width), 100), 4000);
  }

  charts() {
    return [...this.#charts.values()].map(({ chart }) => chart);
  }

  draw(panels, bucketMs) {
    const wanted = new Set(panels.map(({ id }) => id));
    for (const [id, { chart }] of this.#charts) {
      if (wanted.has(id)) continue;
      chart.close();
      this.#charts.delete(id);
    }
    this.element.classList.toggle("few", panels.length < 4);
    panels.forEach((panel, i) => {
      if (!this.#charts.has(panel.id)) this.#charts.set(panel.id, this.#open(panel));
      const { chart, tools, note } = this.#charts.get(panel.id);
      if (this.element.children[i] !== chart.element)
        this.element.insertBefore(chart.element, this.element.children[i] ?? null);
      const content = contentOf(panel, bucketMs);
      const isBands = content.lanes.length > 0 && !content.lines.length;
      chart.element.classList.toggle("states", isBands);
      chart.element.classList.toggle("several", panel.tracks.length > 1);
      chart.frame.style.height = isBands
        ? `${content.lanes.length * LANE_PIXELS + AXIS_PIXELS}px`
        : "";
      show(tools, panel.tools);
      show(note, panel.note);
      chart.draw(content);
    });
  }

  #open({ title, hue = 0 }) {
    const chart = new Chart(title, this.timeline, { hue, digits: null });
    const [tools, note] = [h(".bar.tools"), h("p.muted.remark")];
    chart.element.querySelector("h2").classList.add("text");
    chart.element.querySelector("header").append(tools);
    chart.element.append(note);
    return { chart, tools, note };
  }
}

export function contentOf({ tracks, guides = [], marks = [] }, bucketMs) {
  const hasBands = tracks.some(({ bands }) => bands.length);
  const hasPoints = tracks.some(({ points }) => points.length);
  const lines = tracks
    .filter(({ points, bands }) => points.length || (!bands.length && (hasPoints || !hasBands)))
    .map(({ label, points, gap_ms: gapMs, until_ms: untilMs }) => ({
      label: label || (bucketMs ? "mean" : ""),
      points,
      gapMs: Math.max(gapMs ?? 0, bucketMs),
      isStep: gapMs === null,
      untilMs,
    }));
  const lanes = tracks
    .filter(({ bands }) => bands.length)
    .map(({ label, bands, gap_ms: gapMs }) => ({ label, bands, gapMs: gapMs ?? 0 }));
  const shortfalls = tracks.flatMap((track) => track.shortfalls.map((it) => markOf(it, track)));
  return {
    lines,
    lanes,
    guides,
    marks: [...marks, ...shortfalls],
    bucketMs: lines.length ? bucketMs : 0,
    note: "No data in this range.",
  };
}

function markOf([from, to, received, expected], { label }) {
  const whose = label ? `${label}: ` : "";
  if (!received) return { from, to, kind: "empty", text: "no data", detail: `${whose}No data` };
  const text = `${number(received)} of ${number(expected)}`;
  return { from, to, kind: "partial", text, detail: `${whose}Partial: ${text} values` };
}
