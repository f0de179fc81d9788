// The finer data of a zoomed range, which the address holds as `from` and `to`.

import { Poll } from "../charts/poll.js";
import { zoomed } from "../charts/range.js";
import { json } from "../web/server.js";
import { Series } from "./series.js";

const REST_MS = 5000;

export class Zoom {
  series = null; // Null while there is no zoom, or its data is on the way.
  #poll = new Poll(
    (signal) => this.#read(signal),
    () => (this.series = null),
    { reportsConnection: false },
  );

  constructor(path, onChange) {
    Object.assign(this, { path, onChange });
  }

  follow() {
    this.series = null;
    if (zoomed()) this.#poll.now();
    else this.#poll.stop();
  }

  query() {
    const [from, to] = zoomed();
    return `from_ms=${from}&to_ms=${to}`;
  }

  async #read(signal) {
    const reply = await json(`${this.path}/series?${this.query()}`, { signal });
    signal.throwIfAborted();
    this.series = new Series(reply);
    this.onChange();
    return REST_MS;
  }
}
