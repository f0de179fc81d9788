// The editor's script, kept for each tab. A new tab starts from the one that was edited last.

import { recall, remember } from "../web/memory.js";

const OWN = "tailrace.sql";
const MOST_KEPT = 10;

const visit = Math.random(); // Tells this page's entry from those of other tabs and visits.

export const EXAMPLE = `-- Ctrl+Enter runs the selection, or else everything.
CREATE STREAM IF NOT EXISTS example (machine STRING, watts INT)
  WITH (kafka_topic='example', value_format='JSON', partitions=1);
INSERT INTO example VALUES ('press', 70), ('lathe', 20), ('press', 90);
SELECT machine, MAX(watts) AS peak FROM example GROUP BY machine;`;

/** Return this tab's script, or null if nothing has been written in this browser. */
export function draft() {
  const text = inSession((storage) => storage.getItem(OWN)) ?? recall("sql");
  if (text !== null) inSession((storage) => storage.setItem(OWN, text));
  return text;
}

export function keep(text) {
  inSession((storage) => storage.setItem(OWN, text));
  remember("sql", text);
  const entries = [{ visit, text }, ...others()].slice(0, MOST_KEPT);
  attempt(() => localStorage.setItem(`${OWN}.recent`, JSON.stringify(entries)));
}

/** Return the scripts of other tabs and earlier visits, the newest first. */
export function others() {
  const entries = attempt(() => JSON.parse(localStorage.getItem(`${OWN}.recent`))) ?? [];
  return entries.filter((entry) => entry.visit !== visit);
}

const inSession = (work) => attempt(() => work(sessionStorage));

/** Storage may be off, or full. */
function attempt(work) {
  try {
    return work();
  } catch {
    return null;
  }
}
