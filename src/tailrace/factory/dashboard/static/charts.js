// A factory's charts, on one timeline.

import { Chart } from "../web/chart.js";
import { h } from "../web/dom.js";
import { Timeline } from "../web/timeline.js";
import { QualityStrip, flaws, marksOf } from "./quality.js";

// A line breaks after this long. Risk is recalculated every minute, and nodes report every 20 s.
export const RISK_GAP_MS = 150_000;
const NODE_GAP_MS = 50_000;
const SENSOR_GAP_SAMPLES = 3.5;

const SENSORS = [
  ["temperature_celsius", "Temperature", { unit: " °C", digits: 1, hue: 1, leastSpan: 6 }],
  ["humidity_percent", "Humidity", { unit: "%", digits: 1, hue: 2, leastSpan: 15 }],
  ["pressure_hpa", "Pressure", { unit: " hPa", digits: 1, hue: 3, leastSpan: 4 }],
];
const USAGES = [
  ["cpu_usage_percent", "CPU", { unit: "%", digits: 1, range: [0, 25] }],
  ["memory_usage_percent", "Memory", { unit: "%", digits: 1, range: [0, 100] }],
  ["disk_usage_percent", "Disk", { unit: "%", digits: 1, range: [0, 100] }],
];
const SCORES = [
  ["fire_score", "Fire", 1],
  ["fall_score", "Fall", 3],
  ["bend_score", "Bend", 2],
];

const guide = (value, name, tone) => ({
  value,
  text: `${name} ${value}`,
  tone,
  isFloor: name.endsWith("below"),
});
// A penalty alone raises no alert, so its line has no alert's colour.
const penalty = ([from, to]) => guide(from, from < to ? "penalty above" : "penalty below", "muted");

const riskGuides = (risk) => [
  guide(risk.safe_from, "warning below", "warning"),
  guide(risk.warning_from, "danger below", "danger"),
];

const aiGuides = (risk) => [
  guide(risk.ai_danger, "danger from", "danger"),
  guide(risk.ai_warning, "warning from", "warning"),
  guide(risk.ai_warning_with_sound, "with a sound, warning from", "warning"),
];

const sensorGuides = (risk) => [
  [
    penalty(risk.temperature),
    guide(risk.temperature[1], "warning from", "warning"),
    guide(risk.temperature[1] + risk.extreme_heat_margin, "danger from", "danger"),
    guide(risk.extreme_cold, "danger at or below", "danger"),
  ],
  [penalty(risk.humidity), guide(risk.humidity[1], "warning from", "warning")],
  [penalty(risk.low_pressure), penalty(risk.high_pressure)],
];

export class Charts {
  timeline = new Timeline();
  #strip = new QualityStrip(this.timeline);
  #risk = new Chart("Risk score", this.timeline, { range: [0, 100] });
  #ai = new Chart("AI scores", this.timeline, { range: [0, 1] });
  #sensors = SENSORS.map(([, title, options]) => new Chart(title, this.timeline, options));
  #usages = USAGES.map(([, title, options]) => new Chart(title, this.timeline, options));
  element = h(
    ".charts",
    h(".columns", this.#risk.element, this.#ai.element),
    h(
      ".columns.three",
      this.#sensors.map((chart) => chart.element),
    ),
    this.#strip.element,
    h(
      ".columns.three",
      this.#usages.map((chart) => chart.element),
    ),
  );

  draw(series, limits) {
    const bucketMs = series.isBucketed ? series.bucketMs : 0;
    const all = marksOf(series).filter(({ to }) => to > this.timeline.shown()[0]);
    const marks = bucketMs ? [...flaws(all), ...all.filter(({ kind }) => kind === "complete")] : [];
    const content = (gapMs, own) => ({
      bucketMs,
      gapMs: bucketMs || gapMs,
      note: "No data in this range.",
      ...own,
    });
    const sensed = (own) =>
      content(SENSOR_GAP_SAMPLES * limits.sample_interval_ms, { marks, ...own });
    const { risk } = limits;

    const alone = (metric) => [{ label: bucketMs ? "Mean" : "", points: series.points(metric) }];
    this.#risk.draw(
      content(RISK_GAP_MS, { lines: alone("risk_score"), marks, guides: riskGuides(risk) }),
    );
    this.#ai.draw(sensed({ lines: aiLines(series), guides: aiGuides(risk) }));
    const guides = sensorGuides(risk);
    SENSORS.forEach(([metric], i) =>
      this.#sensors[i].draw(sensed({ lines: alone(metric), guides: guides[i] })),
    );
    this.#strip.draw(all, series.bucketMs);
    const nodes = series.nodes(USAGES.map(([metric]) => metric));
    USAGES.forEach(([metric], i) => {
      const lines = nodes.map((node) => ({ label: node, points: series.points(metric, node) }));
      this.#usages[i].draw(
        content(NODE_GAP_MS, {
          lines,
          guides: metric.startsWith("disk") ? [penalty(risk.disk)] : [],
        }),
      );
    });
  }
}

/** A bucket's line is its peak: in a mean, one fire among 100 samples would not show. */
function aiLines(series) {
  return SCORES.map(([metric, label, hue]) => {
    const points = series.points(metric);
    if (!series.isBucketed) return { label, hue, points };
    const peaks = points.map(([start, , low, high]) => [start, high, low, high]);
    return { label: `${label} peak`, hue, points: peaks };
  });
}
