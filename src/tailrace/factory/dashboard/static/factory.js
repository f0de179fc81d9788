// One factory's page.

import { address, go, onAddress } from "../charts/address.js";
import { zoomTo, zoomed } from "../charts/range.js";
import { h, show } from "../web/dom.js";
import { empty, segments } from "../web/parts.js";
import { json, lost } from "../web/server.js";
import { HOUR, MINUTE } from "../web/time.js";
import { Alerts } from "./alerts.js";
import { Charts } from "./charts.js";
import { Equipment } from "./equipment.js";
import { Extras } from "./extras.js";
import { Gallery } from "./gallery.js";
import { factoryPath, now } from "./live.js";
import { Readings } from "./readings.js";
import { Refusals } from "./refusals.js";
import { Series } from "./series.js";
import { summary } from "./summary.js";
import { Zoom } from "./zoom.js";

const RANGES = [1, 6, 12, 24, 48, 168, 720];
const SLOW_MS = 60_000; // A long range may be read from thousands of objects.
const SCROLL_MS = 5000; // With nothing new, charts move on this often.

const askedHours = () => RANGES.find((it) => it === Number(address().get("hours"))) ?? 1;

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
  #ranges = h("div");
  #readings = new Readings();
  #equipment = new Equipment();

  constructor(id) {
    this.path = factoryPath(id);
    this.hours = askedHours();
    this.alerts = new Alerts(this.path, id);
    this.refusals = new Refusals(this.path, "No refused message names this factory.");
    this.gallery = new Gallery(this.path);
    this.extras = new Extras(id, this.#charts.timeline);
    this.zoom = new Zoom(this.path, () => this.#drawAll());
    this.#charts.timeline.onZoom = zoomTo;
    this.#showRanges();
    this.tools = h(
      ".bar.push",
      this.#resolution,
      this.#charts.timeline.reset,
      this.#ranges,
      this.#csv,
    );
    this.body = h(
      ".stack",
      { hidden: true },
      this.#summary,
      this.alerts.element,
      this.#charts.element,
      this.extras.element,
      this.#readings.element,
      this.#equipment.element,
      this.gallery.element,
    );
    const title = h(".bar", h("h1.text", id), this.#kind, this.tools);
    this.element = h(".stack", title, this.#unknown, this.body, this.refusals.element);
    document.title = `${id} · tailrace`;
    addEventListener("appearance", () => this.#drawAll());
    onAddress(() => this.#follow());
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
    if (!this.#state) return;
    this.gallery.load();
    this.#followZoom();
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
    if (this.#series?.isMerged && frame.quality.length && !this.#missed) this.#reread();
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
    const { timeline } = this.#charts;
    const series = this.zoom.series ?? this.#series;
    const range = zoomed() ? this.zoom.query() : `hours=${this.#series.hours}`;
    this.#csv.href = `${this.path}/series.csv?${range}`;
    timeline.endAt(now(), this.#series.hours * HOUR);
    const { isBucketed, bucketMs } = series;
    show(
      this.#resolution,
      isBucketed ? `${bucketMs / MINUTE}-minute buckets, shaded from min to max` : "Every sample",
    );
    this.#charts.draw(series, limits);
    for (const chart of this.extras.panels.charts()) chart.repaint();
  }

  #drawAll() {
    this.#chartsDueMs = 0;
    this.draw();
  }

  async #readSeries() {
    const missed = (this.#missed = []);
    try {
      const series = new Series(
        await json(`${this.path}/series?hours=${this.hours}`, {
          signal: AbortSignal.timeout(SLOW_MS),
        }),
      );
      if (missed !== this.#missed) return; // Another range has been chosen since.
      missed.forEach((frame) => series.apply(frame));
      this.#series = series;
    } finally {
      if (missed === this.#missed) this.#missed = null;
    }
  }

  #showRanges() {
    const choices = RANGES.map((it) => [it, it > 48 ? `${it / 24} d` : `${it} h`]);
    const choose = (hours) => go({ hours, from: null, to: null });
    show(this.#ranges, segments("Range", choices, this.hours, choose));
  }

  async #follow() {
    if (this.hours !== askedHours()) {
      this.hours = askedHours();
      this.#showRanges();
      this.#charts.element.ariaBusy = true;
      await this.#reread();
    }
    this.#followZoom();
  }

  #followZoom() {
    this.zoom.follow();
    this.#charts.timeline.zoomTo(zoomed());
    this.#drawAll();
    this.extras.refresh();
  }

  async #reread() {
    try {
      await this.#readSeries();
    } catch (error) {
      return lost(error);
    } finally {
      this.#charts.element.ariaBusy = this.#missed !== null;
    }
    this.#drawAll();
  }
}
