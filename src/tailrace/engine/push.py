"""Push queries: SELECT with EMIT, and PRINT. They give rows without end, and are not stored.

On a durable backend, a push query has a dataflow of its own and reads only committed records, at
its own pace. So a slow client costs no memory and holds up nobody, and no row leaves before it is
safe. In memory there is nothing to wait for, and the query is a part of the engine's own loop.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import monotonic

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.open_windows import OpenWindow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Backend, Chunk, TopicReader
from tailrace.engine.prints import is_raw
from tailrace.model.errors import AnalysisError, Span, StorageError
from tailrace.plan.steps import Query, scans
from tailrace.sql.statements import Print, Statement

OFFSET_RESETS = ("auto.offset.reset", "ksql.streams.auto.offset.reset")

# On a shared backend records may come without end, so a delivery stops after this long.
_SHARED_DELIVERY_SECONDS = 0.05


class TransientQuery:
    """A push query that is running. Only `fetch` needs the engine's lock."""

    def __init__(self, running: RunningQuery, collector: Collector, reader: TopicReader) -> None:
        self.running, self.collector, self.reader = running, collector, reader
        self.passed_over = 0  # How many stored records it does not read, as it starts from now.
        self.output: str | None = None  # The name of the sink that it feeds, if it is an output's.
        self.unflushed = 0  # How many rows that sink has been given and has not yet made safe.
        self.is_stopped = False  # By TERMINATE, by DROP of a source, or as the engine has closed.
        self.stop_cause = ""  # A sentence that says which, unless its own reader has stopped it.
        # As the thread that runs it last found. No other thread may look at its operators.
        self.open_window: OpenWindow | None = None

    @property
    def id(self) -> str:
        return self.running.id

    @property
    def is_done(self) -> bool:
        return self.is_stopped or self.collector.remaining == 0

    def fetch(self) -> Sequence[Chunk]:
        return () if self.is_done else self.reader.fetch()

    def process(self, chunks: Sequence[Chunk]) -> None:
        """Run the query over what was fetched. Its rows go to the collector."""
        for chunk in chunks:
            if chunk.is_history:
                with self.collector.muted():
                    chunk.process()
            else:
                chunk.process()


class TransientQueries:
    """The push queries of an engine. Use it under the engine's lock."""

    def __init__(self, backend: Backend) -> None:
        self.by_id: dict[str, TransientQuery] = {}
        self.delivered: list[TransientQuery] = []  # Those that the engine has to give records.
        self._backend = backend
        self.opened = 0  # How many there have been.
        self._waiting: dict[TransientQuery, Callable[[], object]] = {}
        self._turns_seen = 0

    def subscribe(self, query: Query, collector: Collector, start_ms: int | None) -> TransientQuery:
        """Start a query that is given its records at the end of each transaction."""
        transient = self.open(query, collector, start_ms, self._backend.dataflow.log)
        if transient.reader.dataflow is not self._backend.dataflow:
            self.delivered.append(transient)
        return transient

    def open(
        self, query: Query, collector: Collector, start_ms: int | None, log: ProcessingLog
    ) -> TransientQuery:
        """Start a query whose caller fetches and processes its records."""
        read = partial(self._backend.open_reader, start_ms=start_ms, log=log)
        transient = self.open_with(query, collector, read)
        transient.passed_over = passed_over(self._backend, query, start_ms)
        return transient

    def open_with(
        self, query: Query, collector: Collector, read: Callable[[RunningQuery], TopicReader]
    ) -> TransientQuery:
        running = RunningQuery(f"TRANSIENT_{self.opened}", query, collector)
        self.opened += 1
        running.text = query.span.text
        self.by_id[running.id] = TransientQuery(running, collector, read(running))
        return self.by_id[running.id]

    def stop(self, query_id: str, cause: str = "") -> None:
        if transient := self.by_id.pop(query_id, None):
            self.delivered = [each for each in self.delivered if each is not transient]
            self._waiting.pop(transient, None)
            transient.is_stopped, transient.stop_cause = True, cause
            transient.reader.close()
            transient.collector.end()

    def computing(self, name: str) -> list[str]:
        """Return the ids of those that join a table by time, and so compute its rows."""
        return [
            each.id
            for each in self.by_id.values()
            if any(table.name == name for table in each.running.query.computed_tables)
        ]

    def stop_orphans(self) -> None:
        """Stop the queries that read a source which has been dropped, or a table's old query."""
        for transient in list(self.by_id.values()):
            for table in transient.running.query.computed_tables:
                now = self._backend.catalog.sources.get(table.name)
                if now is None or now.sql != table.sql:
                    done = "replaced" if now else "dropped"
                    self.stop(transient.id, f"{table.name}, which it read, was {done}.")
            for source in (scan.source for scan in scans(transient.running.query.root)):
                if source.name not in self._backend.catalog.sources and not is_raw(source):
                    self.stop(transient.id, f"{source.name}, which it read, was dropped.")

    def stop_all(self, cause: str) -> None:
        for query_id in list(self.by_id):
            self.stop(query_id, cause)

    def when_ready(self, transient: TransientQuery, wake: Callable[[], object]) -> None:
        """Call `wake` once, in the thread that commits, when a query has more to fetch."""
        self._waiting[transient] = wake

    def is_any_behind(self) -> bool:
        return not all(each.is_done or each.reader.is_current() for each in self.by_id.values())

    def wake_waiting(self) -> None:
        turns = self._backend.dataflow.turns  # On a shared backend, records come without one.
        if self._waiting and (turns != self._turns_seen or self._backend.is_shared):
            self._turns_seen = turns
            for transient in [each for each in self._waiting if not each.reader.is_current()]:
                self._waiting.pop(transient)()

    def deliver(self) -> None:
        for transient in self.delivered:
            try:
                self._deliver(transient)
            except StorageError:
                raise
            except Exception as error:  # What it read is committed, so the caller has not failed.
                self.stop(transient.id)
                self._backend.dataflow.log.report(f"Query {transient.id} has stopped: {error}")

    def end_all(self) -> None:
        """Tell the queries' readers that no more rows will come."""
        for transient in self.by_id.values():
            transient.collector.end()

    def _deliver(self, transient: TransientQuery) -> None:
        deadline = monotonic() + _SHARED_DELIVERY_SECONDS
        while chunks := transient.fetch():
            transient.process(chunks)
            if self._backend.is_shared and (
                monotonic() > deadline or transient.reader.is_current()
            ):
                return


def passed_over(backend: Backend, query: Query, start_ms: int | None) -> int:
    """Return how many records its streams already hold, if a new query starts from now."""
    sources = {scan.source.name: scan.source for scan in scans(query.root)}.values()
    streams = (each for each in sources if not each.is_table and start_ms is None)
    return sum(map(backend.stored_count, streams))


def about_passed_over(count: int) -> str:
    records = "1 stored record" if count == 1 else f"{count:,} stored records"
    fix = "To read from the first record, SET 'auto.offset.reset'='earliest' before the query."
    return f"The query starts from now, and passes over {records}. {fix}"


def start_ms_of(properties: Mapping[str, str], span: Span, default: str = "latest") -> int | None:
    """Return the time from which a new query reads: 0 for all records, None for new ones."""
    text = next(filter(None, map(properties.get, OFFSET_RESETS)), default)
    if text.lower() in ("latest", "earliest"):
        return None if text.lower() == "latest" else 0
    from tailrace.model.instants import parse_iso  # It is slow to import, and rarely needed.

    try:
        return int(text) if text.isdecimal() else parse_iso(text)
    except ValueError:
        fix = "SET it to 'earliest', 'latest', an ISO 8601 time or epoch milliseconds."
        raise AnalysisError(f"auto.offset.reset is {text!r}.", span=span, fix=fix) from None


def push_start_ms(properties: Mapping[str, str], statement: Statement) -> int | None:
    if isinstance(statement, Print):
        return 0 if statement.from_beginning else None
    return start_ms_of(properties, statement.span)
