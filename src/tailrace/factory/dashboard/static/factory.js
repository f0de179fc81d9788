// One factory's page.

import { h, show } from "../web/dom.js";
import { empty, segments } from "../web/parts.js";
import { json, lost } from "../web/server.js";
import { MINUTE } from "../web/time.js";
import { Alerts } from "./alerts.js";
import { Charts } from "./charts.js";
import { Equipment } from "./equipment.js";
import { Gallery } from "./gallery.js";
import { factoryPath, now } from "./live.js";
import { Readings } from "./readings.js";
import { Refusals } from "./refusals.js";
import { Series } from "./series.js";
import { summary } from "./summary.js";

const RANGES = [1, 6, 12, 24, 48];
const SCROLL_MS = 5000; // With nothing new, charts move on this often.

export class FactoryView {
  #state = null; // {latest, row, limits}, or null while the factory is not known.
  #series = null;
  #missed = null; // The frames that came while another range was being read.
  #chartsDueMs = 0;
  #summary = h(".summary");
  #kind = h("span.muted.text");
  #resolution = h("span.muted.resolution");
  #csv = h("a.button", { download: true }, "Download CSV");
  #unknown = h(
    ".panel",
    { hidden: true },
    empty("No message has come from this factory. It will appear here with its first."),
  );
  #charts = new Charts();
  #readings = new Readings();
  #equipment = new Equipment();

  constructor(id, hours) {
    this.path = factoryPath(id);
    this.hours = RANGES.includes(hours) ? hours : 1;
    this.alerts = new Alerts(this.path, id);
    this.refusals = new Refusals(this.path, "No refused message names this factory.");
    this.gallery = new Gallery(this.path);
    const ranges = segments(
      "Range",
      RANGES.map((it) => [it, `${it} h`]),
      this.hours,
      (it) => this.#choose(it),
    );
    this.tools = h(".bar.push", this.#resolution, this.#charts.timeline.reset, ranges, this.#csv);
    this.body = h(
      ".stack",
      { hidden: true },
      this.#summary,
      this.alerts.element,
      this.#charts.element,
      this.#readings.element,
      this.#equipment.element,
      this.gallery.element,
    );
    const title = h(".bar", h("h1.text", id), this.#kind, this.tools);
    this.element = h(".stack", title, this.#unknown, this.body, this.refusals.element);
    document.title = `${id} · tailrace`;
    addEventListener("appearance", () => this.#drawAll());
  }

  async load() {
    try {
      const [state] = await Promise.all([json(this.path), this.#readSeries()]);
      this.#state = state;
    } catch (error) {
      if (error.status !== 404) throw error;
    }
    this.body.hidden = this.tools.hidden = !this.#state;
    this.#unknown.hidden = Boolean(this.#state);
    this.#drawAll();
    this.alerts.log.load();
    this.refusals.log.load();
    if (this.#state) this.gallery.load();
  }

  async apply(frame) {
    this.alerts.log.apply(frame);
    this.refusals.log.apply(frame);
    if (!this.#state) return frame.latest && this.load();
    if (frame.latest?.updated_at >= this.#state.latest.updated_at) {
      Object.assign(this.#state, { latest: frame.latest, row: frame.row });
    }
    this.#missed?.push(frame);
    if (this.#series?.apply(frame)) this.#chartsDueMs = 0;
    this.gallery.images.apply(frame);
    if (!this.#missed && this.#series?.hours !== this.hours) await this.load(); // Choosing it had failed.
  }

  draw() {
    if (!this.#state) return;
    const { latest, row, limits } = this.#state;
    this.alerts.draw([row]);
    show(this.#kind, latest.environment_type);
    show(this.#summary, summary(this.#state, now()));
    this.#readings.draw(latest.held, limits.risk, now());
    this.#equipment.draw(latest.infra_state);
    if (!this.#series || now() < this.#chartsDueMs) return;
    this.#chartsDueMs = now() + SCROLL_MS;
    this.#csv.href = `${this.path}/series.csv?hours=${this.#series.hours}`;
    const { isBucketed, bucketMs } = this.#series;
    show(
      this.#resolution,
      isBucketed ? `${bucketMs / MINUTE}-minute buckets, shaded from min to max` : "Every sample",
    );
    this.#charts.draw(this.#series, limits, now());
  }

  #drawAll() {
    this.#chartsDueMs = 0;
    this.draw();
  }

  async #readSeries() {
    const missed = (this.#missed = []);
    try {
      const series = new Series(await json(`${this.path}/series?hours=${this.hours}`));
      if (missed !== this.#missed) return; // Another range has been chosen since.
      missed.forEach((frame) => series.apply(frame));
      this.#series = series;
    } finally {
      if (missed === this.#missed) this.#missed = null;
    }
  }

  async #choose(hours) {
    this.hours = hours;
    const url = new URL(location);
    url.searchParams.set("hours", hours);
    history.replaceState(null, "", url);
    this.#charts.element.ariaBusy = true;
    try {
      await this.#readSeries();
    } catch (error) {
      return lost(error);
    } finally {
      this.#charts.element.ariaBusy = this.#missed !== null;
    }
    this.#drawAll();
    this.#charts.timeline.zoomTo(null);
  }
}
