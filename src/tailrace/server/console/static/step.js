// One statement of a run: its request, and what has come of it.

import { Refusal, json, lines, request } from "../web/server.js";
import { Table } from "./table.js";
import { isQuery, isReadOnly } from "./sql.js";

export class Step {
  // Then running, and at last done, stopped, ended (from elsewhere), failed or unknown.
  state = "waiting";
  messages = [];
  warnings = [];
  table = null;
  header = null; // Of a query's reply.
  error = null; // {cause, fix, position}
  isLost = false; // The server gave no answer, or broke it off.
  #abort = new AbortController();

  constructor(statement, onChange) {
    Object.assign(this, { statement, onChange });
  }

  get isPush() {
    return Boolean(this.header?.queryId);
  }

  /** Send it. `onCaughtUp` is called when a push query has given the rows of all stored records. */
  async run(body, onCaughtUp) {
    this.state = "running";
    const options = { body: { ...body, details: true }, signal: this.#abort.signal };
    try {
      await (isQuery(this.statement) ? this.#query(options, onCaughtUp) : this.#command(options));
    } catch (error) {
      if (this.state === "running") this.#fail(error);
    }
    this.onChange();
  }

  /** Stop waiting for it. If it changes something, the server may carry it out all the same. */
  stop() {
    if (this.state !== "running") return;
    this.state = isReadOnly(this.statement) ? "stopped" : "unknown";
    this.#abort.abort();
  }

  async #command(options) {
    // A browser sends a request again if its connection closes. With a key, that does no harm.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const headers = { "Idempotency-Key": key };
    for (const entity of await json("/ksql", { ...options, headers })) {
      this.warnings.push(...entity.warnings.map(({ message }) => message));
      if (!entity.listing) this.messages.push(messageOf(entity));
      else {
        this.table = new Table({ columnNames: entity.listing.columns });
        this.table.addListing(entity.listing.rows);
      }
    }
    this.state = "done";
  }

  async #query(options, onCaughtUp) {
    const reply = await request("/query-stream", options);
    const skipped = reply.headers.get("Tailrace-Skipped");
    if (skipped) this.warnings.push(`Records that this query skipped: ${skipped}.`);
    for await (const batch of lines(reply)) {
      const isRow = (line) => line.startsWith("[") || line.startsWith('{"deleted":');
      const items = batch.filter((line) => !isRow(line)).map((line) => JSON.parse(line));
      if (!this.table && items.length) this.table = new Table((this.header = items.shift()));
      this.table?.addLines(batch.filter(isRow));
      for (const item of items) {
        if (item.caughtUp) onCaughtUp();
        else if (!item.finalMessage) throw new Refusal(item);
        else return this.#end(item.stopCause);
      }
      this.onChange();
    }
    throw new Error("The reply was broken off.");
  }

  #end(stopCause) {
    this.state = stopCause ? "ended" : "done";
    if (stopCause) this.warnings.push(`The query was ended from elsewhere. ${stopCause}`);
  }

  #fail(error) {
    this.isLost = !error.body?.error_code; // A proxy's error says nothing of the statement.
    this.error = this.isLost ? { cause: "The connection to the server was lost." } : error.body;
    this.state = this.isLost && !isReadOnly(this.statement) ? "unknown" : "failed";
  }
}

function messageOf({ commandStatus, rows, warnings, exists }) {
  if (commandStatus) return commandStatus.message;
  if (exists !== undefined) return "The assertion holds.";
  if (rows === 1 && !warnings.length) return "Row inserted.";
  return rows ? `${rows} ${rows === 1 ? "row" : "rows"} stored.` : "No row was stored.";
}
