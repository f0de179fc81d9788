// Why is there no output? Follows a query's sources upstream, and says what holds rows back.

import { count, number } from "../web/parts.js";
import { sourcesOf } from "./sql.js";

const SKIPS = {
  bad: "could not be read or computed",
  late: "came after their window had closed",
  early: "were dated too far ahead",
  duplicate: "were repeats",
  old: "were older than the versions of a joined table",
};

export const skipsOf = ({ skipped = {} }) => Object.entries(skipped).filter(([, n]) => n > 0);

/** Return a list of {tone, text}, the worst first. `catalog` is {sources, queries}. */
export function reasonsFor({ statement, id, fromStart }, catalog) {
  const own = catalog.queries.find((query) => query.id === id);
  const sources = upstream(sourcesOf(statement), catalog);
  const found = [
    ...(own ? ofQuery(own, "This query") : []),
    ...sources.flatMap((source) => [
      ...ofSource(source, id !== null),
      ...source.writeQueries.flatMap((query) => [
        ...ofQuery(query, `${query.id}, which writes ${source.name},`),
        ...ofText(query.queryString, source.name),
      ]),
    ]),
    ...ofText(statement.text, "This query"),
  ];
  if (id !== null && !fromStart && sources[0]?.records) {
    found.push(
      hint(
        "The query reads only what arrives after its start. Choose “From the start” to read what is kept.",
      ),
    );
  }
  if (
    sources[0]?.records &&
    statement.words.some((word) => ["WHERE", "HAVING", "JOIN"].includes(word))
  ) {
    found.push(hint("Its WHERE, HAVING or JOIN may match nothing. Try it without."));
  }
  const tones = ["danger", "warning", "none"];
  return found.sort((a, b) => tones.indexOf(a.tone) - tones.indexOf(b.tone));
}

const hint = (text) => ({ tone: "none", text });

function upstream(names, { sources }) {
  const found = new Set(sources.filter((source) => names.includes(source.name)));
  for (const { writeQueries } of found) {
    const feeds = (source) =>
      source.readQueries.some(({ id }) => writeQueries.some((query) => query.id === id));
    for (const source of sources.filter(feeds)) found.add(source);
  }
  return [...found];
}

function* ofSource(source, isLive) {
  const { name, records, recordsPerSecond } = source;
  yield* ofSkips(source, name);
  if (!records) yield { tone: "warning", text: `${name} has had no record yet.` };
  else if (isLive && !recordsPerSecond)
    yield hint(`Nothing has reached ${name} in the last ten seconds.`);
}

function* ofQuery(query, name) {
  if (query.state === "ERROR") yield { tone: "danger", text: `${name} has failed: ${query.error}` };
  if (query.state === "PAUSED")
    yield { tone: "danger", text: `${name} is paused. RESUME ${query.id}; starts it again.` };
  if (query.lag > 0)
    yield { tone: "warning", text: `${name} has ${count(query.lag, "record")} yet to read.` };
  yield* ofSkips(query, name);
  if (query.examples?.length)
    yield { tone: "warning", text: `For example, at ${query.examples[0]}` };
}

function* ofSkips(owner, name) {
  for (const [reason, n] of skipsOf(owner)) {
    yield {
      tone: "warning",
      text: `${name} has skipped ${number(n)} as ${reason}: records that ${SKIPS[reason]}.`,
    };
  }
}

function* ofText(sql, name) {
  if (!/\bEMIT\s+FINAL\b/i.test(sql)) return;
  const clock = /\bIDLE\s+TIMEOUT\b/i.test(sql)
    ? ", or at its IDLE TIMEOUT"
    : ", and never by the clock alone";
  yield hint(
    `${name} has EMIT FINAL. A window closes when a record dated past its end and grace period arrives${clock}.`,
  );
}
