// The fleet's chart: the last hour's risk of the factories that are worst now.

import { Chart } from "../web/chart.js";
import { json } from "../web/server.js";
import { HOUR, MINUTE } from "../web/time.js";
import { Timeline } from "../web/timeline.js";
import { RISK_GAP_MS } from "./charts.js";
import { factoryPath, now } from "./live.js";
import { merged } from "./series.js";

const LINES = 5;

export class Trend {
  #timeline = new Timeline();
  #chart = new Chart("Risk score, last hour", this.#timeline, { digits: 1, range: [0, 100] });
  #points = new Map(); // By factory.
  #pickedMs = 0;
  element = this.#chart.element;

  constructor() {
    this.element.querySelector("h2").after(this.#timeline.reset);
  }

  /** After a reconnection, the lines have a hole that only the server can fill. */
  forget() {
    this.#points.clear();
  }

  apply(rows) {
    for (const { factory_id: id, score, updated_at } of rows) {
      if (!this.#points.has(id) || score == null) continue;
      this.#points.set(id, merged(this.#points.get(id), [[Date.parse(updated_at), score]], now() - HOUR));
    }
  }

  /** `rows` come worst first. Lines are picked once a minute, so that they can be read. */
  draw(rows) {
    const worst = rows.filter(({ score }) => score != null).slice(0, LINES).map((row) => row.factory_id);
    if (worst.length > this.#points.size || now() - this.#pickedMs > MINUTE) this.#pick(worst);
    this.#paint();
  }

  #pick(ids) {
    this.#pickedMs = now();
    for (const id of ids.filter((it) => !this.#points.has(it))) this.#read(id);
    this.#points = new Map(ids.sort().map((id) => [id, this.#points.get(id) ?? []]));
  }

  async #read(id) {
    try {
      const { tracks } = await json(`${factoryPath(id)}/series?metric=risk_score`);
      if (this.#points.has(id)) this.#points.set(id, merged(tracks[0]?.points ?? [], this.#points.get(id)));
      this.#paint();
    } catch {
      this.#points.delete(id); // It is picked and read again with the next frame.
    }
  }

  #paint() {
    this.#timeline.span = [now() - HOUR, now()];
    const lines = [...this.#points].map(([label, points]) => ({ label, points }));
    this.#chart.draw({ lines, gapMs: RISK_GAP_MS, note: "No scores yet." });
  }
}
