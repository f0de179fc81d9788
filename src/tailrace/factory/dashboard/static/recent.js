// A list of the newest entries of some kind. It can be slow to read, so nothing waits for it.

import { empty } from "../web/parts.js";
import { json } from "../web/server.js";

const RETRY_MS = 30_000;

export class Recent {
  #entries = [];
  #state = "Reading…"; // Or null, once it is read.
  #retry = null;

  /**
   * `name` is that of its route, and of its key in replies and frames. Keys sort by time.
   * The limit holds for each kind of entry on its own.
   */
  constructor(path, name, { keyOf, kindOf = () => "", limit, onChange }) {
    Object.assign(this, { path, name, keyOf, kindOf, limit, onChange });
  }

  async load() {
    clearTimeout(this.#retry);
    try {
      this.add((await json(`${this.path}/${this.name}`))[this.name]);
      this.#state = null;
    } catch {
      this.#state = "This could not be read, and will be tried again.";
      this.#retry = setTimeout(() => this.load(), RETRY_MS);
    }
    this.onChange();
  }

  apply(frame) {
    if (!frame[this.name].length) return;
    this.add(frame[this.name]);
    this.onChange();
  }

  /** Return what `draw` makes of the entries and of `others`, or else why there are none. */
  content(draw, whenEmpty, others = []) {
    const all = [...others, ...this.#entries];
    return all.length ? draw(all) : empty(this.#state ?? whenEmpty);
  }

  /** An entry that is known already keeps the fields that the fresh one has no value for. */
  add(fresh) {
    const byKey = new Map(this.#entries.map((entry) => [this.keyOf(entry), entry]));
    for (const entry of fresh) {
      const given = Object.entries(entry).filter(([, value]) => value != null);
      const key = this.keyOf(entry);
      byKey.set(key, { ...byKey.get(key), ...Object.fromEntries(given) });
    }
    const counts = new Map();
    const hasRoom = (entry) => {
      const kind = this.kindOf(entry);
      return counts.set(kind, (counts.get(kind) ?? 0) + 1).get(kind) <= this.limit;
    };
    this.#entries = [...byKey.keys()]
      .sort()
      .reverse()
      .map((key) => byKey.get(key))
      .filter(hasRoom);
  }
}
