// A result as a table.

import { h } from "../web/dom.js";
import { full } from "../web/time.js";

const SHOWN_ROWS = 200;
const NUMERIC = /^(INTEGER|BIGINT|DOUBLE|DECIMAL)/;

export const isNumeric = (type = "") => NUMERIC.test(type);
export const isEpoch = (name, type) =>
  type === "BIGINT" && ["ROWTIME", "WINDOWSTART", "WINDOWEND"].includes(name);

/** A live query shows its newest rows first, and only those that anyone could read in time. */
export function grid({ columns, types, rows, total }, { isPush, isLive }) {
  const first = total - rows.length + 1;
  const kinds = columns.map((name, i) =>
    isEpoch(name, types[i]) ? "time" : isNumeric(types[i]) ? "number" : "text",
  );
  const numbered = rows.map((row, i) => [first + i, row]).slice(isLive ? -SHOWN_ROWS : 0);
  const head = columns.map((name, i) =>
    h(`th.${kinds[i]}`, { scope: "col" }, name, h("small", types[i])),
  );
  const body = (isPush ? numbered.reverse() : numbered).map(([place, row]) =>
    h(
      "tr",
      { "data-key": place },
      h("td.place", place),
      row.map((value, i) => cell(value, kinds[i])),
    ),
  );
  return h(
    "table.grid",
    h("thead", h("tr", h("th.place", { "aria-label": "Row" }), head)),
    h("tbody", body),
  );
}

function cell(value, kind) {
  if (value === null) return h(`td.null.${kind}`, "null");
  if (kind === "time" && Math.abs(value) < 8e15) return h("td.time", { title: value }, full(value));
  return h(`td.${kind}`, typeof value === "object" ? JSON.stringify(value) : String(value));
}
