// A result as a table.

import { h } from "../web/dom.js";
import { full } from "../web/time.js";
import { timeOf } from "./table.js";

const SHOWN_ROWS = 200;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}$/;

/** A live query shows its newest rows first, and only those that anyone could read in time. */
export function grid({ columns, rows }, { isPush, isLive }) {
  const shown = rows.slice(isLive ? -SHOWN_ROWS : 0);
  const head = columns.map(({ name, type, kind }) =>
    h(`th.${kind}`, { scope: "col" }, name, h("small", type)),
  );
  const body = (isPush ? shown.reverse() : shown).map(({ place, values, isDeleted }) =>
    h(
      isDeleted ? "tr.deleted" : "tr",
      { "data-key": place },
      h("td.place", place, isDeleted && h("span.mark", " deleted")),
      columns.map((it, i) => (isDeleted && !it.isKey ? h("td") : cell(values[i], it))),
    ),
  );
  return h(
    "table.grid",
    h("thead", h("tr", h("th.place", { "aria-label": "Row" }), head)),
    h("tbody", body),
  );
}

function cell(value, { kind, type }) {
  if (value === null) return h(`td.null.${kind}`, "null");
  if (kind === "time" && !Number.isNaN(timeOf(value)))
    return h("td.time", { title: value }, full(timeOf(value)));
  if (typeof value !== "object") return h(`td.${kind}`, String(value));
  const isTime = (part) => type.includes("TIMESTAMP") && TIMESTAMP.test(part);
  const inZone = (_, part) =>
    typeof part === "string" && isTime(part) ? full(timeOf(part)) : part;
  return h(`td.${kind}`, JSON.stringify(value, inZone));
}
