"""Reducing records to what a chart can show, without losing a peak.

A chart's range is cut into *cells* about a pixel wide. A pull query gives, for each cell, the
first, lowest, highest and last number, each with its own time. A line through those covers the
same pixels as a line through every record. For text it gives the last state, and whether the cell
had several.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from tailrace.server.charts.reading import PullReader
from tailrace.sql.tokens import quote_name, quote_string

LAST_MS = 253_402_300_799_999  # The end of the year 9999.

_AT = "CASE WHEN {} IS NOT NULL THEN TIME_MS END"
_SUMMARY = "SUMMARY({value})"
# SUMMARY goes by ROWTIME. This gives the same for rows whose time is their window's start.
_SUMMARY_BY_COLUMN = """STRUCT(COUNT := COUNT({value}),
  FIRST := MIN_BY({value}, {at}), FIRST_AT := MIN({at}),
  MIN := MIN({value}), MIN_AT := MIN_BY(TIME_MS, {value}),
  MAX := MAX({value}), MAX_AT := MAX_BY(TIME_MS, {value}),
  LAST := MAX_BY({value}, {at}), LAST_AT := MAX({at}))"""

Key = tuple[str, ...]
Time = Annotated[int, Meta(ge=0, le=LAST_MS)]
Summary = dict[str, Any]  # As the aggregate SUMMARY gives it.


class Span(Struct, frozen=True):
    """A range of time, with both its ends, and the width of its cells."""

    from_ms: int
    to_ms: int
    step_ms: int = LAST_MS


class Range(Struct, kw_only=True):
    """The range that a page asks for. With none of its times, the server chooses one."""

    last_ms: Annotated[int, Meta(ge=1, le=LAST_MS)] | None = None  # It ends now.
    from_ms: Time | None = None
    to_ms: Time | None = None
    is_all: bool = False
    pixels: Annotated[int, Meta(ge=10, le=4000)] = 800

    def span(self, now_ms: int) -> Span | None:
        if self.from_ms is not None and self.to_ms is not None:
            return self.between(self.from_ms, self.to_ms)
        return self.between(now_ms - self.last_ms, now_ms) if self.last_ms else None

    def between(self, from_ms: int, to_ms: int) -> Span:
        to_ms = max(to_ms, from_ms + 1)
        return Span(max(from_ms, 0), to_ms, -((from_ms - to_ms) // self.pixels))

    def around(self, oldest_ms: int, newest_ms: int) -> Span:
        """Return a span that has these times well inside it."""
        margin_ms = (newest_ms - oldest_ms) // 50 or 30_000
        return self.between(oldest_ms - margin_ms, newest_ms + margin_ms)


class Measure(Struct, frozen=True):
    """Something to draw, as SQL expressions: a DOUBLE for a line, a STRING for bands, or both."""

    name: str
    number: str | None = None
    text: str | None = None


class Selection(Struct, frozen=True):
    """Which records of a source to draw. Each combination of the `by` expressions is a track."""

    source: str
    by: tuple[str, ...]
    where: str = "TRUE"
    time: str = "ROWTIME"  # Or WINDOWSTART.
    is_updates: bool = False  # The source is a table, and its updates are drawn.

    @property
    def updates_of(self) -> str:
        return self.source if self.is_updates else ""

    def within(self, span: Span | None) -> str:
        """Return the FROM and WHERE of a query."""
        times = f" AND {self.time} BETWEEN {span.from_ms} AND {span.to_ms}" if span else ""
        return f"FROM {quote_name(self.source)} WHERE ({self.where}){times}"


class Texts(Struct, gc=False):
    """The states of one cell."""

    times: Summary
    least: str
    greatest: str
    last: str


class Cell(Struct, gc=False):
    numbers: Summary | None
    texts: Texts | None = None


def any_of(expressions: Sequence[str], keys: Sequence[Key]) -> str:
    """Return a condition that the expressions have one of these combinations of values.

    It is written as IN lists where it can be, so that the scan passes over blocks of other keys.
    """
    if not expressions:
        return "TRUE"
    lasts = defaultdict[Key, list[str]](list)
    for key in keys:
        lasts[key[:-1]].append(quote_string(key[-1]))
    choices = []
    for firsts, values in lasts.items():
        tests = [f"{it} = {quote_string(v)}" for it, v in zip(expressions, firsts, strict=False)]
        choices.append(" AND ".join([*tests, f"{expressions[-1]} IN ({', '.join(values)})"]))
    return f"({' OR '.join(choices) or 'FALSE'})"


async def read_cells(
    reader: PullReader, selection: Selection, measures: Sequence[Measure], span: Span
) -> dict[tuple[Key, str], list[Cell]]:
    """Return the cells that hold anything, in time order, by key and the measure's name."""
    found = defaultdict[tuple[Key, str], list[Cell]](list)
    width = len(selection.by)
    rows = await reader.rows(_sql(selection, measures, span), updates_of=selection.updates_of)
    for row in sorted(rows, key=lambda row: row[width]):
        key, values = tuple(row[:width]), iter(row[width + 1 :])
        for measure in measures:
            numbers = next(values) if measure.number else None
            texts = Texts(*[next(values) for _ in range(4)]) if measure.text else None
            numbers = numbers if numbers and numbers["COUNT"] else None
            texts = texts if texts and texts.last is not None else None
            if numbers or texts:
                found[key, measure.name].append(Cell(numbers, texts))
    return found


def _sql(selection: Selection, measures: Sequence[Measure], span: Span) -> str:
    columns = {f"K{i}": expression for i, expression in enumerate(selection.by)}
    groups = ", ".join([*columns, "CELL"])
    columns["CELL"] = f"{selection.time} / {span.step_ms}"
    columns["TIME_MS"] = selection.time
    summary = _SUMMARY if selection.time == "ROWTIME" else _SUMMARY_BY_COLUMN
    aggregates = []
    for i, measure in enumerate(measures):
        if measure.number:
            columns[number := f"N{i}"] = measure.number
            aggregates.append(summary.format(value=number, at=_AT.format(number)))
        if measure.text:
            columns[text := f"T{i}"] = measure.text
            at = _AT.format(text)
            aggregates += summary.format(value=at, at=at), f"MIN({text})", f"MAX({text})"
            is_by_time = summary is _SUMMARY
            aggregates.append(f"LATEST_BY_TIME({text})" if is_by_time else f"MAX_BY({text}, {at})")
    inner = ", ".join(f"{expression} AS {name}" for name, expression in columns.items())
    records = f"(SELECT {inner} {selection.within(span)}) AS RECORDS"
    return f"SELECT {groups}, {', '.join(aggregates)} FROM {records} GROUP BY {groups}"
