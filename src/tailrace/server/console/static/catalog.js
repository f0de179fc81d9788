// Streams, tables and queries with their figures, read every two seconds.

import { h, show } from "../web/dom.js";
import { NOTHING, badge, empty, number, panel, table } from "../web/parts.js";
import { connected, json, lost, pause, whenVisible } from "../web/server.js";
import { skipsOf } from "./reasons.js";
import { quoted } from "./sql.js";

const POLL_MS = 2000;
const SQL = "SHOW STREAMS EXTENDED; SHOW TABLES EXTENDED; SHOW QUERIES";
const TONES = { RUNNING: "good", PAUSED: "warning", ERROR: "danger" };

export class Catalog {
  current = null; // {sources, queries}, while it has the queries' windows.
  #asked = 0;
  #answered = 0;
  #wanted = new URLSearchParams(location.search).get("bad"); // A source whose bad records to list.
  #bodies = [h(".scroll"), h(".scroll"), h(".scroll")];
  element = h(
    "aside",
    ["Streams", "Tables", "Queries"].map((title, i) => panel(title, this.#bodies[i])),
  );

  /**
   * `onPick` is given the SQL that a button stands for. While `wantsWindows` says so, the queries
   * come with their sources and open windows, which cost the server more.
   */
  constructor(onPick, onChange, wantsWindows) {
    Object.assign(this, { onPick, onChange, wantsWindows });
    this.element.addEventListener("click", ({ target, detail }) => {
      const sql = target.closest("button")?.dataset.sql;
      if (sql && detail < 2) onPick(sql);
    });
  }

  async watch() {
    for (;;) {
      await whenVisible();
      await this.refresh();
      await pause(POLL_MS);
    }
  }

  async refresh() {
    const isExtended = this.wantsWindows();
    const turn = ++this.#asked;
    let entities;
    try {
      entities = await json("/ksql", { body: { sql: `${SQL}${isExtended ? " EXTENDED" : ""};` } });
    } catch (error) {
      return lost(error);
    }
    connected();
    if (turn < this.#answered) return; // A later request was answered first.
    this.#answered = turn;
    const [streams, tables] = entities.map((entity) => entity.sourceDescriptions);
    const sources = [...streams, ...tables];
    const queries = entities[2].queries ?? entities[2].queryDescriptions;
    this.current = isExtended ? { sources, queries } : null;
    show(this.#bodies[0], sourceTable(streams, "No streams yet. CREATE STREAM makes one."));
    show(this.#bodies[1], sourceTable(tables, "No tables yet. CREATE TABLE makes one."));
    show(this.#bodies[2], queryTable(queries, sources));
    this.onChange();
    const wanted = sources.find(({ name, skippedSince }) => name === this.#wanted && skippedSince);
    this.#wanted = null;
    if (wanted) this.onPick(skipsSql(wanted, " AND reason = 'bad'"));
  }
}

const pick = (sql, title, text) => h("button.link.text", { "data-sql": sql, title }, text);

/** Return the query for a source's newest skipped records. `more` adds to its condition. */
const skipsSql = ({ topic, skippedSince }, more = "") =>
  `SELECT ROW_NUMBER() OVER (ORDER BY ROWTIME) AS entry, ROWTIME, *
  FROM KSQL_PROCESSING_LOG WHERE topic = '${topic.replaceAll("'", "''")}' AND ROWTIME >= ${skippedSince}${more}
  ORDER BY entry DESC LIMIT 100;`;

function sourceTable(sources, whenEmpty) {
  const rows = sources.map((source) => {
    const { name, fields } = source;
    const columns = fields.map((field) => `${field.name} ${field.schema.type}`).join("\n");
    return h(
      "tr",
      { "data-key": name },
      h("td", pick(`SELECT * FROM ${quoted(name)} EMIT CHANGES;`, columns, name)),
      h("td.number", number(source.records)),
      h("td.number", number(source.recordsPerSecond, 1)),
      h(
        "td.number",
        skips(source, (title, text) => pick(skipsSql(source), title, text)),
      ),
      h("td", h("a", { href: `/charts?source=${encodeURIComponent(name)}` }, "Chart")),
    );
  });
  const headings = ["Name", "Records#", "Per s#", "Skipped#", ""];
  return rows.length ? table(headings, rows) : empty(whenEmpty);
}

function queryTable(queries, sources) {
  const rows = queries.map((query) => {
    const sink = sources.find(({ name }) => name === query.sinks[0]);
    return h(
      "tr",
      { "data-key": query.id },
      h(
        "td",
        pick(`EXPLAIN ${quoted(query.id)};`, query.queryString, query.id),
        h("div", badge(TONES[query.state] ?? "none", query.state.toLowerCase())),
        query.error && h("div.text.muted", query.error),
      ),
      h("td.number", number(sink?.recordsPerSecond, 1)),
      h("td.number", number(query.lag)),
      h(
        "td.number",
        query.skipped ? skips(query, (title, text) => h("span", { title }, text)) : NOTHING,
      ),
    );
  });
  return rows.length
    ? table(["Id", "Out per s#", "Lag#", "Skipped#"], rows)
    : empty("No query is running.");
}

function skips(owner, wrap) {
  const found = skipsOf(owner);
  const total = owner.skippedRecords ?? found.reduce((sum, [, n]) => sum + n, 0);
  const tone = found.every(([reason]) => reason === "ignored") ? "none" : "warning";
  return total
    ? wrap(found.map(([reason, n]) => `${n} ${reason}`).join(", "), badge(tone, number(total)))
    : "0";
}
