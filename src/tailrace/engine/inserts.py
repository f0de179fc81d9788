"""INSERT ... VALUES, and the stream or table that rows from outside may go to."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.evaluate import evaluate
from tailrace.dataflow.cursors import StatementCursor
from tailrace.dataflow.graph import Graph, reachable
from tailrace.dataflow.processing_log import Cursor, explain_failure
from tailrace.engine.backend import Backend
from tailrace.formats.non_finite import Cleaner
from tailrace.model.errors import AnalysisError, RowsNotStored, Span, UsageError, suggest
from tailrace.model.records import Record, Skip
from tailrace.model.sources import Source
from tailrace.plan.actions import InsertRows, RowTerms
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Aggregate, all_steps
from tailrace.plan.terms import Term


class Inserted(Struct):
    """What became of the rows of an INSERT. A row is known by its index."""

    refused: dict[int, str] = {}  # Why the stream or table has left each of these out.
    repeats: list[int] = []  # It has left these out too, as it already has them.
    logged: dict[int, list[Skip]] = {}  # It has stored these, but they are in the processing log.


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
    if cause := catalog.why_closed(source):
        raise UsageError(cause)
    catalog.expect_rows(source)
    return source


def windows_per_record(graph: Graph, topic: str) -> int:
    """Return the most hopping windows that one running query updates for a topic's record."""
    readers = (each for node in graph.on_topic(topic) for each in graph.readers(node.source.name))
    live = (each for each in reachable(readers, graph.fed_by) if each.status == "RUNNING")
    steps = (step for each in live for step in all_steps(each.query.root))
    windows = (each.window for each in steps if isinstance(each, Aggregate) and not each.emit_final)
    return max(
        (
            -(-each.size_ms // each.advance_ms)
            for each in windows
            if each and each.kind == "HOPPING"
        ),
        default=1,
    )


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


def insert_all(backend: Backend, target: Source, records: list[Record], span: Span) -> Inserted:
    """Commit the rows of an INSERT. Raise if any but a repeat is not stored."""
    inserted, outcome = Inserted(), None
    backend.catalog.expect_rows(target)

    def put() -> None:
        nonlocal inserted
        inserted = put_records(backend, target, records, span)

    try:
        backend.atomically(put)
    except RowsNotStored as error:
        outcome = error
    refused = inserted.refused
    if outcome:
        sent = [index for index in range(len(records)) if index not in refused]
        refused |= {sent[index]: message for index, message in outcome.refused.items()}
        doubts = ([sent[i] for i in each] for each in (outcome.unstored, outcome.uncertain))
        raise RowsNotStored(len(records), refused, outcome.failure, *doubts, span=span)
    if refused:
        raise RowsNotStored(len(records), refused, span=span)
    return inserted


def put_records(backend: Backend, target: Source, records: list[Record], span: Span) -> Inserted:
    """Take in the rows of an INSERT. Call it inside the backend's `atomically`."""
    cursor = StatementCursor(target, records, span)
    dataflow, cleaner = backend.intake(target.topic, only=target.name), Cleaner(target.columns)

    def finite() -> Iterator[Record]:
        for record in cursor.records:
            messages = cleaner.clean(values := list(record.values))
            yield replace(record, values=values)
            for message in messages:
                dataflow.log.nulled(message)

    entries = defaultdict[int, list[Skip]](list)

    def note(at: Cursor, entry: Skip) -> str:
        entries[cursor.index].append(entry)
        return entry.position

    with dataflow.log.observed_by(note):
        left_out = dataflow.put(target.name, finite(), cursor)
    causes = {index: entries.pop(index)[0] for index in left_out}
    repeats = [index for index, entry in causes.items() if entry.reason == "duplicate"]
    refused = {index: each.message for index, each in causes.items() if each.reason != "duplicate"}
    return Inserted(refused, repeats, dict(entries))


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
