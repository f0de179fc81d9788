// The fleet's chart: the last hour's risk of the factories that are worst now.

import { Chart } from "../web/chart.js";
import { json } from "../web/server.js";
import { HOUR, MINUTE } from "../web/time.js";
import { Timeline } from "../web/timeline.js";
import { RISK_GAP_MS } from "./charts.js";
import { factoryPath, now } from "./live.js";
import { merged } from "./series.js";

const LINES = 5;

const minute = () => Math.floor(now() / MINUTE);

export class Trend {
  #timeline = new Timeline();
  #chart = new Chart("Risk score, last hour", this.#timeline, { range: [0, 100] });
  #points = new Map(); // By factory.
  #minute = 0;
  element = this.#chart.element;

  constructor() {
    this.element.querySelector("h2").after(this.#timeline.reset);
  }

  /** After a reconnection, the lines have a hole that only the server can fill. */
  forget() {
    this.#points.clear();
  }

  apply(rows) {
    for (const { factory_id: id, score, as_of } of rows) {
      if (!this.#points.has(id) || score == null) continue;
      this.#points.set(
        id,
        merged(this.#points.get(id), [[Date.parse(as_of), score]], now() - HOUR),
      );
    }
  }

  /** `rows` come worst first. All pages pick their lines on the minute, and so share one reading. */
  draw(rows) {
    const worst = rows
      .filter(({ score }) => score != null)
      .slice(0, LINES)
      .map((row) => row.factory_id);
    if (worst.length > this.#points.size || minute() !== this.#minute) this.#pick(worst);
    this.#paint();
  }

  #pick(ids) {
    this.#minute = minute();
    for (const id of ids.filter((it) => !this.#points.has(it))) this.#read(id);
    this.#points = new Map(ids.sort().map((id) => [id, this.#points.get(id) ?? []]));
  }

  async #read(id) {
    try {
      const { points } = await json(`${factoryPath(id)}/risk`);
      if (this.#points.has(id)) this.#points.set(id, merged(points, this.#points.get(id)));
      this.#paint();
    } catch {
      this.#points.delete(id); // It is picked and read again with the next frame.
    }
  }

  #paint() {
    this.#timeline.endAt(now(), HOUR);
    const lines = [...this.#points].map(([label, points]) => ({ label, points }));
    this.#chart.draw({ lines, gapMs: RISK_GAP_MS, note: "No scores yet." });
  }
}
