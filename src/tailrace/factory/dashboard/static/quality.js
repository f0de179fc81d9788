// How many of the expected samples each bucket has: as marks for charts, and in words.

import { Chart } from "../web/chart.js";
import { h, show } from "../web/dom.js";
import { number } from "../web/parts.js";
import { period } from "../web/time.js";

const LISTED = 5;
const KINDS = ["complete", "partial", "empty"];

export function marksOf({ quality, bucketMs }) {
  return quality.map(([from, received, expected]) => {
    const kind = received >= expected ? "complete" : received ? "partial" : "empty";
    const text = `${received} of ${expected}`;
    const detail = `${kind[0].toUpperCase()}${kind.slice(1)}: ${text} samples`;
    return {
      from,
      to: from + bucketMs,
      kind,
      share: Math.min(received / expected, 1),
      text,
      detail,
    };
  });
}

/** Return what is not complete, with each run of empty buckets as one stretch. */
export function flaws(marks) {
  const found = [];
  for (const mark of marks.filter(({ kind }) => kind !== "complete")) {
    const last = found.at(-1);
    if (mark.kind === "empty" && last?.kind === "empty" && last.to === mark.from) last.to = mark.to;
    else found.push(mark.kind === "empty" ? { ...mark, text: "no samples" } : mark);
  }
  return found;
}

export class QualityStrip {
  #tally = h(".legend");
  #list = h("ul.flaws");

  constructor(timeline) {
    this.chart = new Chart("Samples received", timeline, { isStrip: true });
    this.element = this.chart.element;
    this.element.querySelector("header").append(this.#tally);
    this.element.append(this.#list);
  }

  draw(marks, bucketMs) {
    const note = marks.length ? "" : "No bucket has closed in this range.";
    this.chart.draw({ lines: [], marks, bucketMs, note });
    const tally = (kind) => marks.filter((mark) => mark.kind === kind).length;
    show(
      this.#tally,
      KINDS.map((kind) => h("span", h(`i.key.${kind}`), h("b", number(tally(kind))), ` ${kind}`)),
    );
    const all = flaws(marks).reverse();
    const items = all
      .slice(0, LISTED)
      .map(({ from, to, kind, text }) =>
        h("li", h(`i.key.${kind}`), `${period(from, to)} `, h("b", text)),
      );
    show(this.#list, items, all.length > LISTED && h("li", `and ${all.length - LISTED} earlier`));
  }
}
