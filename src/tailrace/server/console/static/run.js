// One run of a script. Each statement goes to the endpoint that takes it, in order.

import { Refusal, json, lines, request } from "../web/server.js";
import { isQuery, isSetting, statements } from "./sql.js";

export const KEPT_ROWS = 1000;

export class Run {
  state = "running"; // Then done, stopped or failed.
  messages = [];
  result = null; // {columns, types, rows, arrivals, total} of the last statement that had rows.
  query = null; // {statement, id, fromStart} of the last query.
  failure = null; // {error, place}
  #abort = new AbortController();
  #settings = ""; // SET and DEFINE last for one request, so they are sent with each.

  constructor(script, fromStart, onChange) {
    Object.assign(this, { script, fromStart, onChange });
  }

  async start() {
    for (const statement of statements(this.script.text)) {
      try {
        await (isQuery(statement) ? this.#query(statement) : this.#command(statement));
      } catch (error) {
        if (this.state === "running") this.#fail(error, statement);
        break;
      }
    }
    if (this.state === "running") this.state = "done";
    this.onChange();
  }

  stop() {
    if (this.state === "running") this.state = "stopped";
    this.#abort.abort();
  }

  #options(statement) {
    const properties = this.fromStart ? { "auto.offset.reset": "earliest" } : {};
    return {
      body: { sql: this.#settings + statement.text, properties },
      signal: this.#abort.signal,
    };
  }

  async #command(statement) {
    const entities = await json("/ksql", this.#options(statement));
    if (isSetting(statement)) this.#settings += statement.text;
    if (statement.words[0] === "INSERT" && !entities.length) this.messages.push("Row inserted.");
    for (const { listing, commandStatus } of entities) {
      if (commandStatus) this.messages.push(commandStatus.message);
      if (!listing) continue;
      this.#open(listing.columns, []);
      this.#add(listing.rows, listing.rows.length);
      this.query = null;
    }
    this.onChange();
  }

  async #query(statement) {
    const reply = await request("/query-stream", this.#options(statement));
    const isText = statement.words[0] === "PRINT";
    const fromStart = this.fromStart || /earliest/i.test(this.#settings);
    this.query = { statement, fromStart, id: null };
    this.result = null;
    if (isText) this.#open(["RECORD"], []);
    for await (const batch of lines(reply)) {
      if (!this.result && batch.length) this.#header(JSON.parse(batch.shift()));
      const failure = batch.at(-1)?.startsWith("{") && JSON.parse(batch.pop());
      if (batch.length)
        this.#add(batch.slice(-KEPT_ROWS).map(isText ? (line) => [line] : parseRow), batch.length);
      if (failure) throw new Refusal(failure);
      this.onChange();
    }
  }

  #header({ queryId, columnNames, columnTypes }) {
    this.query.id = queryId;
    this.#open(columnNames, columnTypes);
  }

  #open(columns, types) {
    this.result = { columns, types, rows: [], arrivals: [], total: 0 };
  }

  #add(rows, count) {
    const { result } = this;
    result.rows = [...result.rows, ...rows].slice(-KEPT_ROWS);
    result.arrivals = [...result.arrivals, ...rows.map(() => Date.now())].slice(-KEPT_ROWS);
    result.total += count;
  }

  #fail(error, statement) {
    this.state = "failed";
    const lost = {
      cause: "The connection to the server was lost.",
      fix: "Run it again once the server is back.",
    };
    const { position } = error.body ?? {};
    // The server counts code points, and JavaScript counts halves of some.
    const sent = [...(this.#settings + statement.text)];
    const shift = this.script.start + statement.start - this.#settings.length;
    const at = (offset) =>
      Math.max(sent.slice(0, offset).join("").length, this.#settings.length) + shift;
    const place = position && { start: at(position.start), end: at(position.end) };
    this.failure = { error: error.body ?? lost, place };
  }
}

/** A BIGINT or DECIMAL can have more digits than a double holds. Such a one is kept as written. */
function parseRow(line) {
  if (!/[\d.]{16}/.test(line) || !JSON.rawJSON) return JSON.parse(line);
  return JSON.parse(line, (_, value, { source }) =>
    typeof value === "number" && source.length > 15 && String(value) !== source
      ? JSON.rawJSON(source)
      : value,
  );
}
