"""“Alert me when…”: the statement for a rule, and when it would have fired.

The stored records go, in time order, through a real alert in an engine of its own, as they would
over a file. So the answer comes from the same code that will watch the live records.
"""

import re
from contextlib import aclosing
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tailrace.api.connection import connect
from tailrace.model.types import is_numeric
from tailrace.model.windows import DAY_MS, duration_text
from tailrace.server.charts.cells import Key, Span, Time
from tailrace.server.charts.reading import PullReader
from tailrace.server.charts.sources import (
    leaves_of,
    pick,
    selection_of,
    source_named,
    sql_name,
)
from tailrace.server.replies import Refusal
from tailrace.sql.tokens import quote_string

_MOST_EPISODES = 1000
_OWN_COLUMNS = "STATE", "SINCE", "CHANGED_AT", "SEVERITY", "MESSAGE", "PAST"
_OPERATORS = {"above": ">", "below": "<", "is": "=", "is not": "<>"}
_HISTORY = """CREATE STREAM history (k ARRAY<STRING>, t BIGINT, v {type})
  WITH (kafka_topic='history', value_format='JSON', timestamp='t', max_future='NONE');
  CREATE ALERT trial ON history BY k {when};"""


class Rule(Struct, kw_only=True):
    source: str
    column: str
    by: Annotated[list[str], Meta(max_length=8)] = []
    where: Annotated[dict[str, str], Meta(max_length=8)] = {}
    test: Literal["above", "below", "is", "is not", "silent"]
    limit: float | str = 0
    clear_at: float | None = None
    for_ms: Annotated[int, Meta(ge=0, le=365 * DAY_MS)] = 0
    severity: Literal["info", "warning", "danger"] = "warning"
    name: Annotated[str, Meta(max_length=200)]
    from_ms: Time
    to_ms: Time

    def when(self, value: str) -> str:
        if self.test == "silent":
            if not self.for_ms:
                raise Refusal(400, "Say how long the silence must last.")
            return f"WHEN SILENT FOR {duration_text(self.for_ms)}"
        parts = [f"WHEN {value} {_OPERATORS[self.test]} {_literal(self.limit)}"]
        if self.for_ms:
            parts.append(f"FOR {duration_text(self.for_ms)}")
        if self.clear_at is not None and self.test in ("above", "below"):
            operator = "<" if self.test == "above" else ">"
            parts.append(f"CLEAR WHEN {value} {operator} {_literal(self.clear_at)}")
        return " ".join(parts)


class Episode(Struct):
    key: Key
    fired_ms: int
    resolved_ms: int | None = None


class Trial(Struct):
    sql: str
    records: int = 0
    first_ms: int | None = None  # Of the records. Retention may have cut the range short.
    total: int = 0
    episodes: list[Episode] = []  # The first thousand.


async def try_rule(reader: PullReader, rule: Rule) -> Trial:
    source = await source_named(reader, rule.source)
    leaves = leaves_of(source)
    (leaf,), by = pick(leaves, [rule.column]), pick(leaves, rule.by)
    selection, is_number = selection_of(source, by, rule.where), is_numeric(leaf.type)
    if rule.test != "silent" and is_number == isinstance(rule.limit, str):
        raise Refusal(400, f"The limit must be {'a number' if is_number else 'text'}.")
    if not rule.name:
        raise Refusal(400, "The alert needs a name.")
    value = leaf.sql if is_number or str(leaf.type) == "STRING" else f"CAST({leaf.sql} AS STRING)"
    tests = [selection.where] * bool(rule.where)
    tests += [f"{leaf.sql} IS NOT NULL"] * (rule.test == "silent")
    keys = [it.sql + _alias(it.name, i) for i, it in enumerate(by)]
    lines = [
        f"CREATE ALERT {sql_name(rule.name)} ON {sql_name(source.name)}"
        + (f" BY {', '.join(keys)}" if keys else ""),
        *[f"WHERE {' AND '.join(tests)}"] * bool(tests),
        rule.when(value),
        f"WITH (severity='{rule.severity}');",
    ]
    span = Span(rule.from_ms, min(rule.to_ms, reader.now_ms))
    number, text = leaf.measure.number, leaf.measure.text
    labels = ", ".join([*selection.by, "''"])
    sql = (
        f"SELECT ARRAY[{labels}], ROWTIME, {number or text} {selection.within(span)}"
        f" AND {leaf.sql} IS NOT NULL ORDER BY 2"
    )
    script = _HISTORY.format(type="DOUBLE" if is_number else "STRING", when=rule.when("v"))
    trial = Trial("\n  ".join(lines))
    await _replay(reader, sql, selection.updates_of, script, span.to_ms, trial)
    return trial


async def _replay(
    reader: PullReader, sql: str, updates_of: str, script: str, end_ms: int, trial: Trial
) -> None:
    in_thread, firing = reader.service.in_scan_thread, dict[Key, Episode]()

    def feed(rows: list[dict[str, object]]) -> None:
        db.insert("history", rows)
        for change in changes.poll():
            key = tuple(change["K"][:-1])
            if change["STATE"] == "resolved":
                firing.pop(key).resolved_ms = change["CHANGED_AT"]
            elif change["K"]:
                firing[key] = Episode(key, change["CHANGED_AT"])
                trial.total += 1
                trial.episodes += [firing[key]] * (trial.total <= _MOST_EPISODES)

    with connect(bounded=True, clock=lambda: reader.now_ms) as db:
        await in_thread(partial(db.execute, script))
        changes = db.subscribe("SELECT * FROM trial EMIT CHANGES")
        async with aclosing(reader.batches(sql, updates_of=updates_of)) as batches:
            async for rows in batches:
                if rows and not trial.records:
                    trial.first_ms = rows[0][1]
                trial.records += len(rows)
                await in_thread(partial(feed, [{"K": k, "T": t, "V": v} for k, t, v in rows]))
        # A record of a key of its own moves time to the end of the range.
        await in_thread(partial(feed, [{"K": [], "T": end_ms}]))


def _alias(name: str, place: int) -> str:
    """A struct's field has no name as a key, and some names are those of an alert's own columns."""
    if name in _OWN_COLUMNS or "->" in name:
        return f" AS {re.sub('[^A-Z0-9]+', '_', f'KEY_{place}_{name.upper()}')}"
    return ""


def _literal(value: float | str) -> str:
    return quote_string(value) if isinstance(value, str) else repr(value).removesuffix(".0")
