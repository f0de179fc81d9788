// Charts of the fields that a factory sends beyond the contract, from the stream `factory_fields`.

import { alertButton } from "../charts/alert-form.js";
import { Panels } from "../charts/panels.js";
import { Poll, ask } from "../charts/poll.js";
import { h, show } from "../web/dom.js";

const SOURCE = "FACTORY_FIELDS";
const MOST_LINES = 48;
const REST_MS = 3000;

export class Extras {
  #note = h("span.muted.text");
  #reply = null;
  #poll = new Poll(
    (signal) => this.#read(signal),
    (error) => this.#fail(error),
    { reportsConnection: false },
  );

  constructor(id, timeline) {
    Object.assign(this, { id, timeline, panels: new Panels(timeline) });
    const heading = h(".bar", h("h2", "Other fields"), this.#note);
    this.element = h(".stack", { hidden: true }, heading, this.panels.element);
  }

  refresh() {
    this.#poll.now();
  }

  async #read(signal) {
    const [from, to] = this.timeline.shown();
    const question = {
      source: SOURCE,
      where: { FACTORY_ID: this.id },
      by: ["FIELD", "NODE_ID"],
      columns: ["VALUE", "TEXT"],
      lines: MOST_LINES,
      from_ms: Math.max(Math.floor(from), 0),
      to_ms: Math.ceil(to),
      pixels: this.panels.pixels(),
    };
    const reply = await ask("/charts/series", question, signal);
    signal.throwIfAborted();
    this.#reply = reply;
    const fields = new Set(reply.series.tracks.map(({ key: [field] }) => field));
    const panels = [...fields].map((field) => ({
      id: field,
      title: field,
      tracks: this.#tracks(field),
      tools: alertButton(() => this.#alertOf(field)),
    }));
    this.element.hidden = !panels.length;
    show(this.#note, reply.keys.length > MOST_LINES && `The first ${MOST_LINES} lines, by name.`);
    this.panels.draw(panels, 0);
    return REST_MS;
  }

  #tracks(field) {
    return this.#reply.series.tracks
      .filter(({ key, points, bands }) => key[0] === field && points.length + bands.length)
      .map((track) => ({ ...track, label: track.key[1] }));
  }

  #alertOf(field) {
    const tracks = this.#tracks(field);
    const isText = tracks.every(({ name }) => name === "TEXT");
    const target = {
      title: `${this.id} ${field}`,
      isText,
      source: SOURCE,
      column: isText ? "TEXT" : "VALUE",
      by: ["FACTORY_ID", "NODE_ID"],
      where: { FACTORY_ID: this.id, FIELD: field },
    };
    return { target, tracks, series: this.#reply.series };
  }

  /** A stream that was dropped is made again with the next such field. */
  #fail(error) {
    this.panels.draw([], 0);
    this.element.hidden = error.status === 404;
    show(this.#note, error.message);
  }
}
