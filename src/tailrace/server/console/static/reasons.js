// Why is there no output? Follows a query's sources upstream, and says what holds rows back.
//
// Each reason is something that the server has reported, and never a guess from the SQL alone.

import { count, number } from "../web/parts.js";
import { full, isUtc } from "../web/time.js";
import { statements } from "./sql.js";

const QUIET_MS = 5000;
const TONES = ["danger", "warning", "none"];
const SKIPS = {
  bad: "could not be read or computed",
  late: "came after their window had closed",
  early: "were dated too far ahead",
  duplicate: "were repeats",
  old: "were older than the versions of a joined table",
  refused: "were past a limit, or that their target would not take",
  ignored: "hold no reading, such as commands",
  lost: "were ranges that retention deleted before they were read",
};

export const skipsOf = ({ skipped = {} }) => Object.entries(skipped).filter(([, n]) => n > 0);

/** Say whether a statement should give rows, and has given none, or none for a while. */
export function isQuiet({ table, state }) {
  if (!table || !["running", "done", "stopped"].includes(state)) return false;
  return (
    !table.total || (state === "running" && Date.now() - table.rows.at(-1).arrivedMs > QUIET_MS)
  );
}

/** Return a list of {tone, text}, the worst first. `catalog` is {sources, queries}. */
export function reasonsFor({ statement, header, table, isPush }, { sources, queries }) {
  const named = (names) => sources.filter(({ name }) => names.includes(name));
  const read = named(Object.keys(header.sources));
  const own = queries.find(({ id }) => id === header.queryId);
  const found = own ? [...ofQuery(own, "This query")] : [];
  if (isPush && header.startsNow && !table.total) found.push(...ofStart(header, read));
  const isGiven = ({ name, records }) => records > (header.startsNow ? header.sources[name] : 0);
  if (!table.total && read.some(isGiven) && (own || !isPush))
    found.push(...ofClauses(statement, own ?? {}, read, "This query"));

  const upstream = new Set(read); // It grows while the loop goes through it.
  for (const source of upstream) {
    const writers = queries.filter(({ sinks }) => sinks.includes(source.name));
    found.push(...ofSource(source, writers, isPush));
    for (const writer of writers) {
      const [name, inputs] = [
        `${writer.id}, which writes ${source.name},`,
        named(writer.sources ?? []),
      ];
      found.push(...ofQuery(writer, name));
      const records = inputs.reduce((sum, input) => sum + input.records, 0);
      if (source.records === 0 && writer.passedOver)
        found.push(warning(`${name} started from now, and passed over ${stored(writer)}.`));
      if (source.records === 0 && records > writer.passedOver)
        found.push(...ofClauses(statements(writer.queryString)[0], writer, inputs, name));
      inputs.forEach((input) => upstream.add(input));
    }
  }
  return found.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
}

const [danger, warning, hint] = TONES.map((tone) => (text) => ({ tone, text }));
const stored = ({ passedOver }) => count(passedOver, "stored record");
const time = (ms) => `${full(ms)}${isUtc() ? " UTC" : ""}`;

function* ofStart(header, read) {
  const hasRows = read.some(({ type, records }) => type === "TABLE" && records !== 0);
  if (!header.passedOver && !hasRows) return;
  const left = header.passedOver ? stored(header) : "the rows that the table had";
  yield warning(
    `The query reads only what arrives after its start, and passed over ${left}. Choose “From the start” to read what is kept.`,
  );
}

/** On Kafka, `records` is null: no server counts a whole topic. */
function* ofSource(source, writers, isPush) {
  const { name, records, recordsPerSecond, isDerived } = source;
  yield* ofSkips(source, name);
  if (!writers.length && isDerived)
    yield danger(`Nothing writes to ${name}: the query that filled it was terminated.`);
  else if (records === 0 && !writers.length)
    yield warning(
      `${name} has had no record yet. No query writes to it, so it needs an INSERT, an upload or an --input.`,
    );
  else if (isPush && !writers.length && recordsPerSecond === 0)
    yield hint(`Nothing has reached ${name} in the last ten seconds.`);
}

function* ofQuery(query, name) {
  if (query.state === "ERROR") yield danger(`${name} has failed: ${query.error}`);
  if (query.state === "PAUSED")
    yield danger(`${name} is paused. RESUME ${query.id}; starts it again.`);
  if (query.lag > 0) yield warning(`${name} has ${count(query.lag, "record")} yet to read.`);
  yield* ofSkips(query, name);
  if (query.state === "RUNNING") yield* ofWindow(query, name);
}

function* ofSkips(owner, name) {
  for (const [i, [reason, n]] of skipsOf(owner).entries()) {
    const newest = owner.examples?.[i] ? ` The newest: ${owner.examples[i]}` : "";
    yield warning(
      `${name} has skipped ${number(n)} as ${reason}: records that ${SKIPS[reason]}.${newest}`,
    );
  }
}

/** On Kafka, a persistent query does not report its windows. */
function* ofWindow({ openWindow, sources, queryString }, name) {
  if (openWindow === undefined && sources && /\bEMIT\s+FINAL\b/i.test(queryString))
    yield hint(`${name} has EMIT FINAL, so it may hold rows until a window closes.`);
  if (!openWindow) return;
  const { closesMs, idleClosesMs, isPerKey } = openWindow;
  const record = `a record${isPerKey ? " of its key" : ""} dated ${time(closesMs)} or later`;
  const clock = idleClosesMs
    ? `, or by IDLE TIMEOUT at ${time(Math.ceil(idleClosesMs / 1000) * 1000)} if no record comes`
    : ", and never by the clock alone";
  yield warning(`${name} holds rows in an open window. It closes when ${record} arrives${clock}.`);
}

/** Call it for a query that has been given records, and has made no row. */
function* ofClauses({ words }, query, inputs, name) {
  const clauses = ["WHERE", "HAVING", "JOIN"].filter((word) => words.includes(word));
  const isHeld = query.openWindow || query.lag > 0 || (query.state ?? "RUNNING") !== "RUNNING";
  const hasEmptyInput = inputs.some(({ records }) => records === 0);
  if (clauses.length && !isHeld && !hasEmptyInput)
    yield warning(`${name} has read records, but its ${clauses.join(" or ")} may match nothing.`);
}
