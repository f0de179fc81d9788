"""The charts of any stream or table: a chart for each column, and a line for each key."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from tailrace.model.sources import Source
from tailrace.model.types import BOOLEAN, STRING, SqlType, StructType, is_numeric
from tailrace.server.charts.cells import Key, Measure, Range, Selection, Span, any_of, read_cells
from tailrace.server.charts.reading import PullReader
from tailrace.server.charts.tracks import Series, gap_ms_of, period_ms_of, track_of
from tailrace.server.replies import Refusal
from tailrace.sql.tokens import is_bare_name, quote_name, quote_string

_MOST_MEASURES = 24
_MOST_LISTED_KEYS = 500
_MOST_STATES = 20  # A column with more, such as one of ids, is drawn only if it is asked for.
_RECENT_MS = 900_000


class Question(Range):
    """With no `keys`, the first few are drawn. `where` has columns and their wanted values."""

    source: str
    columns: Annotated[list[str], Meta(max_length=_MOST_MEASURES)] | None = None
    by: Annotated[list[str], Meta(max_length=8)] | None = None
    keys: Annotated[list[Key], Meta(max_length=64)] = field(default_factory=list)
    where: Annotated[dict[str, str], Meta(max_length=8)] = field(default_factory=dict)
    search: str = ""  # For keys.
    lines: Annotated[int, Meta(ge=1, le=64)] = 8


class Leaf(Struct, frozen=True):
    """A column, or a field of a struct, that can be drawn."""

    name: str
    sql: str
    type: SqlType

    @property
    def measure(self) -> Measure:
        if is_numeric(self.type):
            return Measure(self.name, number=f"CAST({self.sql} AS DOUBLE)")
        return Measure(self.name, text=f"CAST({self.sql} AS STRING)")

    @property
    def label(self) -> str:
        """Its value as text. NULL is empty text, as GROUP BY would leave its records out."""
        return f"IFNULL(CAST({self.sql} AS STRING), '')"

    def test(self, value: str) -> str:
        is_plain = self.type == STRING and value
        return f"{self.sql if is_plain else self.label} = {quote_string(value)}"


class SourceSeries(Struct):
    series: Series
    by: list[str]
    keys: list[Key]  # Those that have records in the range.
    has_more_keys: bool
    columns: list[str]  # All that can be drawn.
    text_columns: list[str]
    note: str


def sql_name(name: str) -> str:
    return name if is_bare_name(name) else quote_name(name)


def leaves_of(source: Source) -> dict[str, Leaf]:
    def walk(name: str, sql: str, type_: SqlType) -> Iterator[Leaf]:
        if isinstance(type_, StructType):
            for part, inner in type_.fields:
                yield from walk(f"{name}->{part}", f"{sql}->{sql_name(part)}", inner)
        elif is_numeric(type_) or type_ in (STRING, BOOLEAN):
            yield Leaf(name, sql, type_)

    columns = (column for column in source.columns if column.role != "header")
    return {it.name: it for c in columns for it in walk(c.name, sql_name(c.name), c.type)}


def pick(leaves: dict[str, Leaf], names: list[str]) -> list[Leaf]:
    if missing := [name for name in names if name not in leaves]:
        raise Refusal(404, f"There is no column {missing[0]} that can be drawn.")
    return [leaves[name] for name in dict.fromkeys(names)]


async def source_named(reader: PullReader, name: str) -> Source:
    if source := await reader.service.transact(lambda engine: engine.catalog.sources.get(name)):
        return source
    raise Refusal(404, f"There is no stream or table {name}.")


def selection_of(source: Source, by: list[Leaf], where: dict[str, str]) -> Selection:
    tests = map(Leaf.test, pick(leaves_of(source), list(where)), where.values())
    is_windowed = source.is_table and source.window is not None
    return Selection(
        source.name,
        tuple(leaf.label for leaf in by),
        " AND ".join(tests) or "TRUE",
        "WINDOWSTART" if is_windowed else "ROWTIME",
        is_updates=source.is_table and not is_windowed,
    )


async def source_series(reader: PullReader, question: Question) -> SourceSeries:
    source = await source_named(reader, question.source)
    leaves = leaves_of(source)
    everything = selection_of(source, [], question.where)
    span = question.span(reader.now_ms) or await _own_span(reader, everything, question)
    times = {"->".join(source.time.path), *source.time.more} if source.time else set()
    free = {n: leaf for n, leaf in leaves.items() if n not in times and n not in question.where}
    if (names := question.by) is None:
        names = await _usual_by(reader, source, free, everything, span)
    by = pick(leaves, names)
    selection = selection_of(source, by, question.where)
    found = await _keys(reader, selection, span, question.search)
    keys = [key for key in question.keys if len(key) == len(by)] or found[: question.lines]
    tested = [
        leaf.sql if leaf.type == STRING and all(key[i] for key in keys) else leaf.label
        for i, leaf in enumerate(by)
    ]
    selection = replace(selection, where=f"{selection.where} AND {any_of(tested, keys)}")
    columns = [name for name in free if name not in names]
    drawn = pick(leaves, question.columns or columns[:_MOST_MEASURES])
    measures = [leaf.measure for leaf in drawn]
    cells = await read_cells(reader, selection, measures, span) if drawn and keys else {}
    tracks = []
    for leaf in drawn:
        own = [(key, cells.get((key, leaf.name), [])) for key in keys]
        states = {cell.texts.last for _, each in own for cell in each if cell.texts}
        for key, each in own if question.columns or len(states) <= _MOST_STATES else ():
            gap_ms = gap_ms_of(period_ms_of(each), span.step_ms)
            tracks.append(track_of(key, leaf.name, each, gap_ms))
    shown = ", ".join(
        f"{leaf.sql} AS {quote_name(leaf.name)}" for leaf in dict.fromkeys(by + drawn)
    )
    time = "`time`" if "time" not in leaves else "`(time)`"
    sql = f"SELECT FROM_UNIXTIME({selection.time}) AS {time}, {shown} {selection.within(span)}"
    series = Series(reader.now_ms, span.from_ms, span.to_ms, tracks, f"{sql} ORDER BY 1")
    note = "The updates that the table's log still holds" if selection.is_updates else ""
    has_more = len(found) > _MOST_LISTED_KEYS
    texts = [name for name, leaf in leaves.items() if not is_numeric(leaf.type)]
    return SourceSeries(series, names, found[:_MOST_LISTED_KEYS], has_more, columns, texts, note)


async def _own_span(reader: PullReader, selection: Selection, question: Range) -> Span:
    """Return the last minutes if records are coming, and else the range that they all lie in."""
    recent = question.between(reader.now_ms - _RECENT_MS, reader.now_ms)
    time, updates_of = selection.time, selection.updates_of
    if not question.is_all and time == "ROWTIME":
        sql = f"SELECT {time} {selection.within(recent)} LIMIT 1"
        if await reader.rows(sql, updates_of=updates_of):
            return recent
    sql = f"SELECT MIN({time}), MAX({time}) {selection.within(None)}"
    ((oldest_ms, newest_ms),) = await reader.rows(sql, updates_of=updates_of)
    return recent if oldest_ms is None else question.around(oldest_ms, newest_ms)


async def _usual_by(
    reader: PullReader, source: Source, free: dict[str, Leaf], selection: Selection, span: Span
) -> list[str]:
    """Return SERIES_BY or the key, or else the first text column whose values repeat."""
    limit = source.series_limit
    named = limit.columns if limit else [it.name for it in source.key_columns]
    if keys := [name for name in named if name in free]:
        return keys
    texts = [leaf for leaf in free.values() if leaf.type == STRING][:_MOST_MEASURES]
    sql = f"SELECT {', '.join(leaf.sql for leaf in texts)} {selection.within(span)} LIMIT 5000"
    rows = await reader.rows(sql, updates_of=selection.updates_of) if texts else []
    columns = zip(texts, zip(*rows, strict=True), strict=False)
    repeating = [leaf.name for leaf, values in columns if 0 < len({*values} - {None}) < len(rows)]
    return repeating[:1] if len(free) > 1 else []


async def _keys(reader: PullReader, selection: Selection, span: Span, search: str) -> list[Key]:
    if not selection.by:
        return [()]
    if search:
        text = f"LCASE(CONCAT_WS(' ', {', '.join(selection.by)}))"
        where = f"{selection.where} AND INSTR({text}, {quote_string(search.lower())}) > 0"
        selection = replace(selection, where=where)
    columns = ", ".join(f"{label} AS K{i}" for i, label in enumerate(selection.by))
    order = ", ".join(str(i + 1) for i in range(len(selection.by)))
    sql = f"SELECT DISTINCT {columns} {selection.within(span)} ORDER BY {order}"
    rows = await reader.rows(
        f"{sql} LIMIT {_MOST_LISTED_KEYS + 1}", updates_of=selection.updates_of
    )
    return list(map(tuple, rows))
