// uPlot's options for a chart.

import { paintLanes } from "./lanes.js";
import { loners } from "./lines.js";
import { colour, font, paintBars, paintGuides, paintStretches } from "./marks.js";
import { number } from "./parts.js";
import { MINUTE, clock, day, isUtc } from "./time.js";

export const MOST_LINES = 8;

export function plotOptions(chart, onCursor) {
  const { lines, lanes, bucketMs } = chart.content;
  const { isStrip, timeline } = chart;
  const stride = bucketMs ? 3 : 1;
  const hues = lines.map((line) => colour(`line-${line.hue}`));
  const paintMarks = isStrip ? paintBars : paintStretches;
  return {
    ...chart.size(),
    ms: 1,
    tzDate: (ms) => (isUtc() ? uPlot.tzDate(new Date(ms), "Etc/UTC") : new Date(ms)),
    padding: [8, 18, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false, dist: 8 },
      bind: { dblclick: () => () => timeline.zoomTo(null, true) },
      sync: { key: timeline.key, filters: { pub: (type) => !/^mouse(down|up)$/.test(type) } },
    },
    scales: {
      x: { time: timeline.isTime, range: () => timeline.shown() },
      y: { range: (_, low, high) => valueRange(chart, low, high) },
    },
    axes: [timeAxis(timeline), valueAxis(isStrip || (lanes.length > 0 && !lines.length))],
    series: [
      {},
      ...(hues.length
        ? hues.flatMap((hue) => [lineOf(hue), edge(`${hue}99`), edge(`${hue}99`)].slice(0, stride))
        : [edge("transparent")]),
    ],
    bands: bucketMs
      ? hues.map((hue, i) => ({ series: [3 * i + 3, 3 * i + 2], fill: `${hue}2e` }))
      : [],
    hooks: {
      drawAxes: [
        (plot) => paintMarks(plot, chart.content.marks),
        (plot) => paintLanes(plot, chart.content.lanes, lines.length > 0),
      ],
      draw: [(plot) => paintGuides(plot, chart.content.guides)],
      setCursor: [onCursor],
      setSelect: [(plot) => zoom(plot, timeline)],
    },
  };
}

/** A band's edges have a stroke of their own, or a peak one pixel wide would be too faint to see. */
const edge = (stroke) => ({ stroke, width: 0.75, points: { show: false } });

function lineOf(hue) {
  const filter = (plot, index) => loners(plot.data[index]);
  return { stroke: hue, width: 1.25, points: { show: true, size: 4, fill: hue, filter } };
}

/** The axis covers `range`, if there is one, and `leastSpan`, so that noise does not fill it. */
function valueRange({ range: [floor, ceiling], leastSpan }, low, high) {
  if (low == null) return [floor ?? 0, ceiling ?? (floor ?? 0) + 1];
  const spare = Math.max(leastSpan - (high - low), 0) / 2;
  const [roundLow, roundHigh] = uPlot.rangeNum(low - spare, high + spare, 0.1, true);
  return [
    floor != null && low >= floor ? floor : roundLow,
    ceiling != null && high <= ceiling ? ceiling : roundHigh,
  ];
}

function axis(own) {
  const grid = { stroke: colour("grid"), width: 1 };
  return { stroke: colour("muted"), font: font(11), grid, ticks: { show: false }, ...own };
}

function timeAxis({ isTime }) {
  const text = (ms, step) => (clock(ms) === "00:00:00" ? day(ms) : clock(ms, step < MINUTE));
  const values = (_, times, __, ___, step) =>
    times.map((ms) => (isTime ? text(ms, step) : number(ms)));
  return axis({ size: 24, space: 68, values });
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function valueAxis(isStrip) {
  const text = (value) =>
    Math.abs(value) < 1e5 || Math.abs(value) >= 1e15 ? number(value, null) : COMPACT.format(value);
  const splits = isStrip ? () => [] : undefined;
  return axis({
    size: (_, texts) => Math.max(52, ...(texts ?? []).map((it) => 12 + 6.5 * it.length)),
    space: 26,
    values: (_, values) => values.map(text),
    ...(splits && { splits }),
  });
}

function zoom(plot, timeline) {
  const { left, width } = plot.select;
  if (!width) return;
  plot.setSelect({ width: 0, height: 0 }, false);
  timeline.zoomTo([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")], true);
}
