"""INSERT ... VALUES, and the stream or table that rows from outside may go to."""

from collections.abc import Iterator

from msgspec.structs import replace

from tailrace.compile.evaluate import evaluate
from tailrace.dataflow.cursors import StatementCursor
from tailrace.dataflow.processing_log import explain_failure
from tailrace.engine.backend import Backend
from tailrace.formats.non_finite import Cleaner
from tailrace.model.errors import AnalysisError, Span, UsageError, suggest
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.actions import InsertRows, RowTerms
from tailrace.plan.catalog import Catalog
from tailrace.plan.terms import Term


def writable_source(catalog: Catalog, name: str) -> Source:
    """Return the source that rows for a stream, a table or a topic go to."""
    sources = catalog.sources
    source = sources.get(name) or sources.get(name.upper())
    source = source or next((each for each in sources.values() if each.topic == name), None)
    if source is None:
        fix = suggest(name, sources, "streams and tables")
        raise UsageError(f"There is no stream or table {name}.", fix=fix)
    if source.read_only:
        raise UsageError(f"{source.name} is a SOURCE {source.kind}, so it is read-only.")
    return source


def records_of(action: InsertRows, span: Span, now_ms: int) -> list[Record]:
    """Evaluate every row of VALUES, so that none is inserted if one is wrong."""
    records = []
    for row in action.rows:
        values = [value_of(row.values.get(c.name), span, now_ms) for c in action.target.columns]
        time_ms = value_of(row.time, span, now_ms)
        if isinstance(time_ms, int) and time_ms < 0:
            raise AnalysisError("ROWTIME is before 1970.", span=span)
        window = _window_of(row, span, now_ms) if action.target.window else None
        records.append(Record(values, time_ms if isinstance(time_ms, int) else now_ms, window))
    return records


def put_records(backend: Backend, target: Source, records: list[Record], span: Span) -> None:
    """Take in the rows of an INSERT. Call it inside the backend's `atomically`."""
    cursor = StatementCursor(target, records, span)
    dataflow, cleaner = backend.intake(target.topic, only=target.name), Cleaner(target.columns)

    def finite() -> Iterator[Record]:
        for record in cursor.records:
            messages = cleaner.clean(values := list(record.values))
            yield replace(record, values=values)
            for message in messages:
                dataflow.log.nulled(message)

    dataflow.put(target.name, finite(), cursor)


def value_of(term: Term | None, span: Span, now_ms: int) -> object:
    """Return an entry of VALUES. A failure anywhere in it is an error, never a silent NULL."""
    failures: list[Exception] = []
    try:
        value = term and evaluate(term, now_ms, lambda _, error: failures.append(error))
    except Exception as error:
        failures.append(error)
    if failures:
        raise AnalysisError(f"A value failed: {explain_failure(failures[0])}", span=span)
    return value


def _window_of(row: RowTerms, span: Span, now_ms: int) -> tuple[int, int]:
    start_ms, end_ms = (value_of(each, span, now_ms) for each in (row.window_start, row.window_end))
    if not (isinstance(start_ms, int) and isinstance(end_ms, int) and start_ms <= end_ms):
        raise AnalysisError("WINDOWSTART is NULL, or WINDOWEND is NULL or before it.", span=span)
    return start_ms, end_ms
