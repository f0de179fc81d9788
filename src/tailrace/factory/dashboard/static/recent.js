// A list of the newest entries of some kind. It can be slow to read, so nothing waits for it.

import { empty } from "../web/parts.js";
import { json } from "../web/server.js";

const RETRY_MS = 30_000;

export class Recent {
  #entries = [];
  #state = "Reading…"; // Or null, once it is read.
  #retry = null;

  /** `name` is that of its route, and of its key in replies and frames. Keys sort by time. */
  constructor(path, name, { keyOf, limit, onChange }) {
    Object.assign(this, { path, name, keyOf, limit, onChange });
  }

  async load() {
    clearTimeout(this.#retry);
    try {
      this.#add((await json(`${this.path}/${this.name}`))[this.name]);
      this.#state = null;
    } catch {
      this.#state = "This could not be read, and will be tried again.";
      this.#retry = setTimeout(() => this.load(), RETRY_MS);
    }
    this.onChange();
  }

  apply(frame) {
    if (!frame[this.name].length) return;
    this.#add(frame[this.name]);
    this.onChange();
  }

  /** Return what `draw` makes of the entries, or else why there are none. */
  content(draw, whenEmpty) {
    return this.#entries.length ? draw(this.#entries) : empty(this.#state ?? whenEmpty);
  }

  #add(fresh) {
    const byKey = new Map([...this.#entries, ...fresh].map((entry) => [this.keyOf(entry), entry]));
    this.#entries = [...byKey.keys()]
      .sort()
      .reverse()
      .slice(0, this.limit)
      .map((key) => byKey.get(key));
  }
}
