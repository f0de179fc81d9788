// A result as a chart: one column over time, with a line for each value of another.

import { Chart } from "../web/chart.js";
import { h, show } from "../web/dom.js";
import { count } from "../web/parts.js";
import { Timeline } from "../web/timeline.js";
import { timeOf } from "./table.js";

const ISO_TIME = /^\d{4}-\d\d-\d\dT/;
const [NONE, ARRIVAL] = [-1, -2];
const APART_MS = 1 / 2048; // Points of one millisecond are set this far apart, so that all are drawn.

export class Graph {
  #timeline = new Timeline();
  #chart = new Chart("Result", this.#timeline, { digits: null });
  #choices = h(".bar.choices");
  #remark = h("span.muted");
  #table;
  element = h(".graph", this.#choices, this.#chart.element);

  constructor({ table, isPush }) {
    this.#table = table;
    const { columns, rows } = table;
    const where = (test) => columns.map(({ name }, i) => [i, name]).filter(([i]) => test(i));
    const isTime = (i) => columns[i].kind === "time" || looksLikeTime(rows[0].values[i]);
    const select = (label, options) =>
      h(
        "label",
        label,
        h(
          "select",
          { onchange: () => this.#choose() },
          options.map(([value, name]) => h("option", { value: String(value) }, name)),
        ),
      );
    this.#choices.append(
      select("Across", [
        ...where(isTime),
        [NONE, "Row"],
        ...(isPush ? [[ARRIVAL, "Arrival"]] : []),
      ]),
      select(
        "Value",
        where((i) => columns[i].kind === "number" && !isTime(i)),
      ),
      select("A line for each", [
        ...where((i) => columns[i].type === "STRING" && !isTime(i)),
        [NONE, "Nothing"],
      ]),
      this.#timeline.reset,
      this.#remark,
    );
  }

  draw() {
    const [x, y, by] = [...this.#choices.querySelectorAll("select")].map((it) =>
      Number(it.value || NONE),
    );
    const lines = y === NONE ? [] : this.#lines(x, y, by);
    const times = lines.flatMap(({ points }) => [points[0][0], points.at(-1)[0]]);
    const [from, to] = times.length ? [Math.min(...times), Math.max(...times)] : [0, 0];
    const isTime = x !== NONE;
    const margin = to - from >= 1 ? 0 : isTime ? 5000 : 1;
    Object.assign(this.#timeline, { isTime, span: [from - margin, to + margin] });
    const tied = lines.flatMap(({ points }) => points.filter(([time]) => time % 1)).length;
    const advice = `${count(tied, "row has", "rows have")} the time of the row before. Choose “Row” to see them apart.`;
    show(this.#remark, tied > 0 && advice);
    const note = y === NONE ? "A chart needs a column of numbers." : "No values yet.";
    this.#chart.draw({ lines, note });
  }

  close() {
    this.#chart.close();
  }

  #choose() {
    this.#timeline.zoomTo(null);
    this.draw();
  }

  #lines(x, y, by) {
    const groups = new Map();
    for (const { values, place, arrivedMs } of this.#current(x)) {
      const time = x === NONE ? place : x === ARRIVAL ? arrivedMs : timeOf(values[x]);
      const label = by === NONE ? this.#table.columns[y].name : String(values[by]);
      const value = Number(values[y]?.rawJSON ?? values[y] ?? NaN);
      if (Number.isNaN(time)) continue;
      if (!groups.has(label)) groups.set(label, []);
      groups.get(label).push([time, Number.isFinite(value) ? value : null]);
    }
    const lines = [...groups].map(([label, points]) => ({ label, points: apart(points) }));
    return lines.sort((a, b) => a.label.localeCompare(b.label));
  }

  /** Where time is part of a table's key, as a window is, a row replaces the last of its key. */
  #current(x) {
    const { rows, columns } = this.#table;
    if (!columns[x]?.isKey) return rows;
    const keyOf = ({ values }) => JSON.stringify(values.filter((_, i) => columns[i].isKey));
    const latest = new Map(rows.map((row) => [keyOf(row), row]));
    return [...latest.values()].filter(({ isDeleted }) => !isDeleted);
  }
}

/** Sort points by time. Those that share one keep their order. */
function apart(points) {
  points.sort((a, b) => a[0] - b[0]);
  for (let i = 1; i < points.length; i++)
    points[i][0] = Math.max(points[i][0], points[i - 1][0] + APART_MS);
  return points;
}

function looksLikeTime(value) {
  return typeof value === "string"
    ? ISO_TIME.test(value)
    : Number.isInteger(value) && value > 1e12 && value < 4e12;
}
