// States as bands. A lane is {label, bands}, and a band is [from, to, text, isMixed].
// A mixed band is about a pixel wide and stands for several states, so that a brief one still shows.

import { h } from "./dom.js";
import { colour, extent, font, inFrame } from "./marks.js";
import { NOTHING } from "./parts.js";

const UNDER_LINES = 18; // The height of a lane on a chart that has lines too.
const LABEL_CHARACTERS = 28;
const MEANINGS = [
  [/^(on|true|online|running|run|ok|yes|1)$/i, "good"],
  [/^(off|false|idle|stopped|no|0)$/i, "muted"],
  [/^(offline|fault|error|alarm|failed)$/i, "danger"],
];
const HUES = [0, 1, 3, 2, 4, 6, 7, 5];

/** Return the name of each state's colour. Common words have their own, and the rest take turns. */
export function coloursOf(lanes) {
  const texts = lanes.flatMap(({ bands }) => bands.filter((it) => !it[3]).map((it) => it[2]));
  let turn = 0;
  const nameOf = (text) =>
    MEANINGS.find(([words]) => words.test(text))?.[1] ?? `line-${HUES[turn++ % HUES.length]}`;
  return new Map([...new Set(texts)].sort().map((text) => [text, nameOf(text)]));
}

export function paintLanes(plot, lanes, hasLines) {
  if (!lanes.length) return;
  const names = coloursOf(lanes);
  inFrame(plot, (ctx, frameWidth, frameHeight) => {
    const pitch = hasLines ? UNDER_LINES : frameHeight / lanes.length;
    ctx.textBaseline = "middle";
    lanes.forEach(({ bands }, i) => {
      const [top, height] = [frameHeight - (lanes.length - i) * pitch + 1, pitch - 3];
      // The narrowest come last, so that no neighbour covers them.
      for (const [from, to, text, isMixed] of bands.toSorted((a, b) => b[1] - b[0] - a[1] + a[0])) {
        const [left, width] = extent(plot, { from, to });
        ctx.fillStyle = colour(isMixed ? "text" : names.get(text));
        ctx.globalAlpha = width < 6 ? 0.75 : 0.32;
        ctx.fillRect(left, top, width, height);
        Object.assign(ctx, { globalAlpha: 1, fillStyle: colour("text") });
        const [start, end] = [Math.max(left, 0), Math.min(left + width, frameWidth)];
        if (end - start > 16 && end - start > ctx.measureText(text).width + 8)
          ctx.fillText(text, (start + end) / 2, top + height / 2 + 1);
      }
    });
  });
  if (lanes.length > 1 || hasLines) paintLabels(plot, lanes, hasLines);
}

/** A lane's label goes on its left edge, over the bands. */
function paintLabels(plot, lanes, hasLines) {
  inFrame(plot, (ctx, _, frameHeight) => {
    const pitch = hasLines ? UNDER_LINES : frameHeight / lanes.length;
    Object.assign(ctx, { textAlign: "left", font: font(10) });
    lanes.forEach(({ label }, i) => {
      if (!label) return;
      const top = frameHeight - (lanes.length - i) * pitch + 1;
      const text = label.length > LABEL_CHARACTERS ? `…${label.slice(-LABEL_CHARACTERS)}` : label;
      ctx.fillStyle = colour("panel");
      ctx.fillRect(0, top, ctx.measureText(text).width + 6, 12);
      ctx.fillStyle = colour("muted");
      ctx.fillText(text, 2, top + 1);
    });
  });
}

/** A lane's state at a time, for a legend or a tooltip. With no time, the one that holds now. */
export function laneEntry(tag, { label, bands, gapMs = 0 }, time, nowMs) {
  const last = bands.at(-1);
  const current = last && nowMs - last[1] <= gapMs ? last : undefined;
  const band = time === null ? current : bands.findLast(([from, to]) => from <= time && time <= to);
  return h(tag, label && h("span.text", label), h("b.text", band?.[2] ?? NOTHING));
}
