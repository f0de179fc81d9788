// A result as a chart: one column over time, with a line for each value of another.

import { Chart } from "../web/chart.js";
import { h } from "../web/dom.js";
import { Timeline } from "../web/timeline.js";
import { isEpoch, isNumeric } from "./grid.js";

const ISO_TIME = /^\d{4}-\d\d-\d\dT/;
const NONE = -1;

export class Graph {
  #timeline = new Timeline();
  #chart = new Chart("Result", this.#timeline);
  #choices = h(".bar.choices");
  #result = null;
  #isLive = false;
  element = h(".graph", this.#choices, this.#chart.element);

  draw(result, isLive) {
    if (result !== this.#result) this.#offerChoices(result, isLive);
    [this.#result, this.#isLive] = [result, isLive];
    const [x, y, by] = [...this.#choices.querySelectorAll("select")].map((it) =>
      Number(it.value || NONE),
    );
    const lines = y === NONE ? [] : this.#lines(x, y, by);
    const times = lines.flatMap(({ points }) => [points[0][0], points.at(-1)[0]]);
    const [from, to] = times.length ? [Math.min(...times), Math.max(...times)] : [0, 0];
    const isTime = x !== NONE || isLive;
    const margin = from < to ? 0 : isTime ? 5000 : 1;
    Object.assign(this.#timeline, { isTime, span: [from - margin, to + margin] });
    this.#chart.draw({
      lines,
      note: y === NONE ? "A chart needs a column of numbers." : "No values yet.",
    });
  }

  #offerChoices({ columns, types, rows }, isLive) {
    const where = (test) => columns.map((name, i) => [i, name]).filter(([i]) => test(i));
    const isTime = (i) =>
      isEpoch(columns[i], types[i]) || types[i] === "TIMESTAMP" || looksLikeTime(rows[0][i]);
    const select = (label, options) =>
      h(
        "label",
        label,
        h(
          "select",
          { onchange: () => this.draw(this.#result, this.#isLive) },
          options.map(([value, name]) => h("option", { value: String(value) }, name)),
        ),
      );
    this.#choices.replaceChildren(
      select("Across", [...where(isTime), [NONE, isLive ? "Arrival" : "Row"]]),
      select(
        "Value",
        where((i) => isNumeric(types[i]) && !isTime(i)),
      ),
      select("A line for each", [
        ...where((i) => types[i] === "STRING" && !isTime(i)),
        [NONE, "Nothing"],
      ]),
      this.#timeline.reset,
    );
    this.#timeline.zoomTo(null);
  }

  /** A later row for the same time replaces an earlier one, as in a table's changes. */
  #lines(x, y, by) {
    const { rows, arrivals, columns, total } = this.#result;
    const groups = new Map();
    rows.forEach((row, i) => {
      const time =
        x !== NONE ? timeOf(row[x]) : this.#isLive ? arrivals[i] : total - rows.length + i + 1;
      const label = by === NONE ? columns[y] : String(row[by]);
      const value = Number(row[y]?.rawJSON ?? row[y] ?? NaN);
      if (!(Math.abs(time) < 8e15)) return;
      if (!groups.has(label)) groups.set(label, new Map());
      groups.get(label).set(time, Number.isFinite(value) ? value : null);
    });
    const lines = [...groups].map(([label, points]) => ({
      label,
      points: [...points].sort((a, b) => a[0] - b[0]),
    }));
    return lines.sort((a, b) => a.label.localeCompare(b.label));
  }
}

function looksLikeTime(value) {
  return typeof value === "string"
    ? ISO_TIME.test(value)
    : Number.isInteger(value) && value > 1e12 && value < 4e12;
}

/** A time with no zone is in UTC. */
function timeOf(value) {
  if (typeof value !== "string") return value ?? NaN;
  return Date.parse(/(Z|[+-]\d\d:?\d\d)$/.test(value) ? value : `${value}Z`);
}
