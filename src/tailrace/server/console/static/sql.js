// Just enough of SQL's lexical rules to colour a script and to cut it into statements.

const TOKEN = new RegExp(
  [
    /(?<comment>--[^\n]*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>'[^']*(?:'|$))/,
    /(?<quoted>(?:`[^`]*(?:`|$))+|(?:"[^"]*(?:"|$))+)/,
    /(?<literal>\d+\.?\d*(?:[eE][+-]?\d+)?(?![\w@]))/,
    /(?<word>[\p{L}\p{N}_@]+)/u,
    /(?<symbol>\S)/,
  ]
    .map((it) => it.source)
    .join("|"),
  "gu",
);

const KEYWORDS = new Set(
  `ADD ADVANCE ALL ALTER AND AS ASC BETWEEN BY CASE CAST CHANGES CREATE DEFINE DELETE DESC DESCRIBE
  DISTINCT DROP ELSE EMIT EMPTY END EXISTS EXPLAIN EXTENDED FALSE FILL FILTER FINAL FOR FROM FULL
  FUNCTION FUNCTIONS GRACE GROUP HAVING HOPPING IDLE IF IN INNER INSERT INTO IS JOIN KEY LEFT LIKE
  LIMIT LIST NOT NULL ON OR ORDER OUTER OVER PARTITION PAUSE PER PERIOD PRIMARY PRINT QUERIES REPLACE
  RESUME RETENTION RIGHT SELECT SESSION SET SHOW SIZE SLIDING STREAM STREAMS TABLE TABLES TERMINATE
  THEN TIMEOUT TOPICS TRUE TUMBLING TYPE UNDEFINE UNSET VALUES WHEN WHERE WINDOW WITH WITHIN`.split(
    /\s+/,
  ),
);

/** Return {kind, text, start, end} for everything but white space. */
export function tokens(script) {
  return [...script.matchAll(TOKEN)].map(({ 0: text, index, groups }) => {
    const group = Object.keys(groups).find((name) => groups[name] !== undefined);
    const kind = group === "word" && KEYWORDS.has(text.toUpperCase()) ? "keyword" : group;
    return { kind, text, start: index, end: index + text.length };
  });
}

/** Return each statement's `text`, its `start` and `line`, and its `words` as the catalog spells them. */
export function statements(script, firstLine = 1) {
  let [line, counted] = [firstLine, 0];
  const lineAt = (start) =>
    (line += script.slice(counted, (counted = start)).split("\n").length - 1);
  const groups = [[]];
  for (const token of tokens(script).filter(({ kind }) => kind !== "comment")) {
    groups.at(-1).push(token);
    if (token.text === ";") groups.push([]);
  }
  return groups
    .filter((group) => group.length && group[0].text !== ";")
    .map((group) => ({
      start: group[0].start,
      line: lineAt(group[0].start),
      text: script.slice(group[0].start, group.at(-1).end) + (group.at(-1).text === ";" ? "" : ";"),
      words: group.map(spelling),
    }));
}

function spelling({ kind, text }) {
  return kind === "quoted"
    ? text.slice(1, -1).replaceAll(text[0].repeat(2), text[0])
    : text.toUpperCase();
}

export const isQuery = ({ words }) => ["SELECT", "WITH", "(", "PRINT"].includes(words[0]);
export const isSetting = ({ words }) => ["SET", "UNSET", "DEFINE", "UNDEFINE"].includes(words[0]);
export const isReadOnly = (statement) =>
  isQuery(statement) ||
  isSetting(statement) ||
  ["SHOW", "LIST", "DESCRIBE", "EXPLAIN", "ASSERT"].includes(statement.words[0]);

export function quoted(name) {
  const isPlain = /^[A-Z_][A-Z0-9_]*$/.test(name) && !KEYWORDS.has(name);
  return isPlain ? name : `\`${name.replaceAll("`", "``")}\``;
}
