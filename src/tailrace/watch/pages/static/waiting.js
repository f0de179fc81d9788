// The page before the first signal: which inputs it listens to, and how to send a value.

import { Poll } from "../charts/poll.js";
import { h, show } from "../web/dom.js";
import { badge } from "../web/parts.js";
import { json } from "../web/server.js";

const INPUT = "input ";

export class Waiting {
  #inputs = h("div");
  #poll = new Poll((signal) => this.#read(signal));
  element = h(
    ".panel.waiting",
    { hidden: true },
    h("h1", "Waiting for the first signal"),
    this.#inputs,
    h("p.muted", "Its chart appears here as soon as it comes. You can also send one over HTTP:"),
    h("pre.text", `curl ${location.origin}/write -d 'press temp=21.5'`),
  );

  show(isWaiting) {
    if (isWaiting !== this.element.hidden) return;
    this.element.hidden = !isWaiting;
    if (isWaiting) this.#poll.now();
    else this.#poll.stop();
  }

  async #read(signal) {
    // A server with a part that is down answers 503, with the same report.
    const report = await json("/healthcheck", { signal }).catch((error) => {
      if (!error.body?.details) throw error;
      return error.body;
    });
    const inputs = Object.entries(report.details).filter(([part]) => part.startsWith(INPUT));
    const row = ([part, { isHealthy, message }]) =>
      h(
        "p.text",
        isHealthy ? badge("good", "Listening to") : badge("danger", "Cannot read"),
        " ",
        h("code", part.slice(INPUT.length)),
        message && h("div.muted", message),
      );
    show(this.#inputs, inputs.length ? inputs.map(row) : h("p", "No broker is being listened to."));
  }
}
