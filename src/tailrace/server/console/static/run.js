// One run of a script. Its statements are sent one at a time, in order.
//
// A push query has no end to wait for. The next statement is sent once it has read the stored
// records, and it goes on beside the rest.

import { Step } from "./step.js";
import { isReadOnly, isSetting, statements } from "./sql.js";

// Without TLS a browser has six connections to a server, and the page needs some for itself.
const MOST_LIVE = 4;
const TOO_MANY = {
  cause: `A run can have only ${MOST_LIVE} push queries open at once.`,
  fix: "Give some a LIMIT, or run them apart.",
};

export class Run {
  current = null; // The step that the script waits for.
  halted = null; // The step that kept the rest from being sent.
  #isStopping = false;
  #settings = ""; // SET and DEFINE last for one request, so they are sent with each.

  /** `script` is {text, start, firstLine}: a part of the editor's text, and where it begins. */
  constructor(script, fromStart, onChange) {
    Object.assign(this, { script, fromStart, onChange });
    this.steps = statements(script.text, script.firstLine).map((it) => new Step(it, onChange));
  }

  /** One of running, unknown, failed, ended, stopped and done. */
  get state() {
    if (this.current) return "running";
    const states = new Set(this.steps.map((step) => step.state));
    const first = ["running", "unknown", "failed", "ended", "stopped"].find((it) => states.has(it));
    return first ?? (states.has("waiting") ? "stopped" : "done");
  }

  /** Whether statements that change something are on their way, or yet to be sent. */
  get isBusy() {
    const rest = this.current ? this.steps.slice(this.steps.indexOf(this.current)) : [];
    return rest.some(({ statement }) => !isReadOnly(statement));
  }

  /** Send the statements from this one on. `onSent` is given each as the script moves past it. */
  async start(first, onSent) {
    [this.halted, this.#isStopping] = [null, false];
    if (this.steps[first]?.state !== "waiting" && this.steps[first])
      this.steps[first] = new Step(this.steps[first].statement, this.onChange);
    for (const step of this.steps.slice(first)) {
      if (this.#isStopping) break;
      this.current = step;
      this.onChange();
      await this.#send(step);
      onSent(step);
      if (step.state === "done" && isSetting(step.statement)) this.#settings += step.statement.text;
      if (!["failed", "unknown"].includes(step.state)) continue;
      this.halted = step;
      break;
    }
    this.current = null;
    this.onChange();
  }

  /** A statement that changes something is waited for, to learn its outcome, unless asked twice. */
  stop() {
    for (const step of this.steps) {
      if (this.#isStopping || isReadOnly(step.statement)) step.stop();
    }
    this.#isStopping = true;
    this.onChange();
  }

  /** Return where a step's error is in the editor, as {start, end}, if it has a place. */
  placeOf({ error, statement, prefix }) {
    if (!error?.position) return null;
    // The server counts code points, and JavaScript counts halves of some.
    const sent = [...(prefix + statement.text)];
    const shift = this.script.start + statement.start - prefix.length;
    const at = (offset) => Math.max(sent.slice(0, offset).join("").length, prefix.length) + shift;
    return { start: at(error.position.start), end: at(error.position.end) };
  }

  #send(step) {
    const isPush = ({ words }) => words.includes("EMIT") || words[0] === "PRINT";
    const live = this.steps.filter(({ state }) => state === "running");
    if (live.length >= MOST_LIVE && isPush(step.statement) && isReadOnly(step.statement))
      return Object.assign(step, { state: "failed", error: TOO_MANY });
    const properties = this.fromStart ? { "auto.offset.reset": "earliest" } : {};
    step.prefix = this.#settings;
    const body = { sql: step.prefix + step.statement.text, properties };
    return new Promise((goOn) => step.run(body, goOn).then(goOn));
  }
}
