// The rows of one result, and what is known of its columns.

export const KEPT_ROWS = 1000;

const NUMERIC = /^(INTEGER|BIGINT|DOUBLE|DECIMAL)/;

export class Table {
  rows = []; // The last ones, each as {place, values, isDeleted, arrivedMs}.
  total = 0;

  constructor({ columnNames, columnTypes = [], timeColumns = [], keyColumns = [] }) {
    this.columns = columnNames.map((name, i) => {
      const type = columnTypes[i] ?? "";
      const isTime = type === "TIMESTAMP" || timeColumns.includes(name);
      const kind = isTime ? "time" : NUMERIC.test(type) ? "number" : "text";
      return { name, type, kind, isKey: keyColumns.includes(name) };
    });
  }

  /** A listing is kept whole, as it has no end to follow. */
  addListing(rows) {
    this.rows = rows.map((values) => ({ place: ++this.total, values }));
  }

  addLines(lines) {
    if (!lines.length) return;
    const kept = lines.slice(-KEPT_ROWS);
    this.total += lines.length - kept.length;
    const rows = kept.map((line) => ({
      place: ++this.total,
      values: this.#values(line),
      isDeleted: line.startsWith("{"),
      arrivedMs: Date.now(),
    }));
    this.rows = [...this.rows, ...rows].slice(-KEPT_ROWS);
  }

  /** A DECIMAL is kept as written, as 10.50 is, and so is a BIGINT that a double cannot hold. */
  #values(line) {
    const parsed = (reviver) => {
      const item = JSON.parse(line, reviver);
      return item.deleted ?? item;
    };
    const values = parsed();
    const isInexact = ({ type }) =>
      type.includes("DECIMAL") || (type.includes("BIGINT") && /\d{16}/.test(line));
    if (!JSON.rawJSON || !this.columns.some(isInexact)) return values;
    const written = parsed((_, value, { source }) =>
      typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
    );
    return this.columns.map((column, i) => (isInexact(column) ? written : values)[i]);
  }
}

/** Return a time column's value as epoch ms, or NaN. A time with no zone is in UTC. */
export function timeOf(value) {
  const hasZone = /(Z|[+-]\d\d:?\d\d)$/.test(value);
  const ms = typeof value === "string" ? Date.parse(hasZone ? value : `${value}Z`) : (value ?? NaN);
  return typeof ms === "number" && Math.abs(ms) < 8e15 ? ms : NaN;
}
