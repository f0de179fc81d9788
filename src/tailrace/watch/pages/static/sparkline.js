// A track as a small picture. It has no axes, but keeps the peaks and the gaps.

import { columnsOf } from "../web/lines.js";
import { coloursOf } from "../web/lanes.js";

const [WIDTH, HEIGHT, MARGIN] = [64, 18, 2];

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function sparkline(spark) {
  const frame = { class: "spark", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": true };
  if (!spark) return svg("svg", frame);
  const { from_ms: from, to_ms: to, track } = spark;
  const x = (time) => (((time - from) / (to - from)) * WIDTH).toFixed(1);
  const colours = coloursOf([track]);
  const bands = track.bands.map(([start, end, text, isMixed]) => {
    const fill = `var(--${isMixed ? "text" : colours.get(text)})`;
    return svg("rect", {
      x: x(start),
      y: 5,
      width: Math.max(x(end) - x(start), 1),
      height: 8,
      fill,
    });
  });
  return svg("svg", frame, ...bands, svg("path", { d: outline(track, x) }));
}

function outline({ points, gap_ms: gapMs, until_ms: untilMs }, x) {
  const rules = { gapMs, bucketMs: 0, isStep: gapMs === null, untilMs };
  const [times, values] = columnsOf(points, rules);
  const numbers = points.map(([, value]) => value);
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const share = (value) => (high > low ? (high - value) / (high - low) : 0.5);
  const at = (i) =>
    `${x(times[i])} ${(MARGIN + share(values[i]) * (HEIGHT - 2 * MARGIN)).toFixed(1)}`;
  // A move is followed by a line of no length, which draws a lone value as a dot.
  const step = (value, i) =>
    value === null ? "" : values[i - 1] == null ? `M${at(i)}h0` : `L${at(i)}`;
  return values.map(step).join("");
}
