// Keeps a part of a page current by asking again. The longer an answer takes, the longer the rest.

import { Refusal, connected, json, lost, whenVisible } from "../web/server.js";

const REST_PER_WORK = 8; // So one page takes about a tenth of the server's time at most.
const LONGEST_REST_MS = 30_000;
const RETRY_MS = 2000;
const PATIENCE_MS = 65_000; // A little over the server's own limit on a query.
const PULSE_MS = 3000;
const PULSE_PATIENCE_MS = 7000;

const polls = new Set();

export const ask = (path, question, signal) =>
  json(`${path}?q=${encodeURIComponent(JSON.stringify(question))}`, { signal });

export class Poll {
  #abort = new AbortController();
  #timer = null;

  /**
   * `read(signal)` asks and draws, and may return the least rest. `onRefusal` shows an error. A
   * page that watches its connection by other means turns `reportsConnection` off.
   */
  constructor(read, onRefusal = lost, { reportsConnection = true } = {}) {
    Object.assign(this, { read, onRefusal, reportsConnection });
  }

  /** Ask now, and give up the answer that is on its way. */
  async now() {
    this.stop();
    polls.add(this);
    const abort = (this.#abort = new AbortController());
    await whenVisible();
    const signal = AbortSignal.any([abort.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const started = performance.now();
    let restMs = RETRY_MS;
    try {
      const leastMs = (await this.read(signal)) ?? 1000;
      const workMs = performance.now() - started;
      restMs = Math.min(Math.max(leastMs, REST_PER_WORK * workMs), LONGEST_REST_MS);
      if (this.reportsConnection) connected();
    } catch (error) {
      if (abort.signal.aborted) return;
      const isOwn = error instanceof Refusal && ![401, 403, 503].includes(error.status);
      if (this.reportsConnection) (isOwn ? connected : lost)(error);
      if (isOwn) this.onRefusal(error);
    }
    if (!abort.signal.aborted) this.#timer = setTimeout(() => this.now(), restMs);
  }

  stop() {
    polls.delete(this);
    clearTimeout(this.#timer);
    this.#abort.abort();
  }
}

/** A slow chart may rest or wait for a long time, so a quick request notices a lost server. */
export async function followPulse() {
  await whenVisible();
  try {
    await json("/info", { signal: AbortSignal.timeout(PULSE_PATIENCE_MS) });
    if (document.body.dataset.connection === "lost") [...polls].forEach((poll) => poll.now());
  } catch (error) {
    lost(error);
  }
  setTimeout(followPulse, PULSE_MS);
}
