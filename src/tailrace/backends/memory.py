"""The backend in memory: tables keep their rows, streams keep nothing, and nothing is committed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from tailrace.backends.memory_tables import keep_changes, replay_tables
from tailrace.dataflow.backlog import Backlog
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Chunk, Metadata, Result, Snapshot, Usage
from tailrace.engine.clock import clock_of
from tailrace.engine.stored_queries import StoredQuery
from tailrace.engine.tables import (
    close_node,
    copied_rows,
    keep_table,
    open_node,
    pulled_rows,
)
from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, DataError, Span
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.base import Operator
from tailrace.operators.state_store import StateStore
from tailrace.plan.analysis import remembers_tables
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.inference import SchemaLookup
from tailrace.state.spilling import Spiller


class MemoryBackend:
    """Every query, push queries too, runs in one dataflow as each record comes in."""

    cluster = commit_group = None
    is_durable = is_shared = False
    is_settled = True
    output_offsets = folder = None

    def __init__(
        self,
        clock: Callable[[], int] | None = None,
        *,
        bounded: bool = False,
        keeps_tables: bool = True,
        budget: MemoryBudget | None = None,
    ) -> None:
        """Without `keeps_tables`, a table's rows are kept only once `keep_table` asks for them."""
        self.dataflow = Dataflow(clock_of(clock), bounded=bounded, budget=budget)
        self.catalog = Catalog()
        self.metadata: Metadata = {}
        self.alert_store = StateStore()
        self.schemas: SchemaLookup | None = None
        self._failed: dict[RunningQuery, DataError] = {}  # They stop when no batch is in hand.
        # A run with no tables to ask has only its outputs to show, so a failure ends it.
        self._spiller = Spiller(self.dataflow, self._failed.setdefault if keeps_tables else None)
        self._backlog = Backlog(self.dataflow, self._spiller.scratch_store)
        self.catalog_store = _MemoryCatalog(self._backlog, self.catalog, keeps_tables)

    def transaction(self, functions: Functions, *, removes: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def commit(self) -> None:
        pass

    def intake(self, topic: str, *, only: str | None = None) -> Dataflow:
        return self.dataflow

    def atomically(self, work: Callable[[], object]) -> None:
        work()
        self._stop_failed()

    def catch_up(self, most_records: int) -> bool:
        self._stop_failed()
        return self._backlog.catch_up()

    def tick(self, *, is_routine: bool) -> None:
        self.dataflow.tick()

    def finish(self) -> None:
        self.dataflow.finish()

    def reset(self) -> None:
        """If every part can be emptied in place, the generated code is kept too."""
        graph = self.dataflow.graph
        queries, nodes = graph.queries.values(), graph.nodes.values()
        for node in nodes:
            node.offsets[:] = [0] * len(node.offsets)
            if node.changes:
                node.changes.clear()
        parts: list[Operator] = [part for each in nodes for part in each.operators]
        parts += (operator for running in queries for operator in running.operators.values())
        self._backlog.clear()
        self.alert_store = StateStore()
        if all(part.rewind() for part in parts):
            return
        for running in queries:
            running.operators.clear()
        for node in nodes:
            node.deduplicator = node.known_series = None
            node.redefine(node.source)
            if node.table:
                keep_table(node, bounded=graph.bounded)
        self.dataflow.changed()

    def open_reader(
        self, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> "_SharedLoop":
        assert isinstance(running.sink, Collector)
        self.dataflow.graph.add(running)
        self._backlog.admit(running)
        if start_ms is not None:
            replay_tables(self.dataflow, running)
        elif remembers_tables(running.query):
            with running.sink.muted():
                replay_tables(self.dataflow, running)
        return _SharedLoop(self._backlog, running)

    def look_up(self, request: ScanRequest) -> Iterator[Record]:
        node = self.dataflow.graph.nodes[request.source.name]
        return pulled_rows(node, request, self.dataflow.log)

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        """A table's records never change, so a copy of their list is a snapshot."""
        for source in (each.source for each in requests if not each.source.is_table):
            cause = f"In memory, stream {source.name} keeps no history to read."
            fix = "Use `subscribe` with EMIT CHANGES before inserting, or connect to a data folder."
            raise AnalysisError(cause, fix=fix)
        nodes = self.dataflow.graph.nodes
        return Snapshot(
            [copied_rows(nodes[each.source.name], self.look_up(each)) for each in requests]
        )

    def stored_count(self, source: Source) -> int:
        return 0

    def lag(self, running: RunningQuery) -> int:
        return self._backlog.lag(running)

    def fault(self) -> str | None:
        return None

    def disk_usage(self, source: Source) -> None:
        return None

    def usage(self) -> Usage:
        return Usage()

    def state_sizes(self) -> dict[tuple[str, str], int]:
        return {}

    def close(self) -> None:
        self._spiller.close()

    def _stop_failed(self) -> None:
        while self._failed:
            running, error = self._failed.popitem()
            running.error = str(error)
            self._backlog.detach(running)
            self.dataflow.log.report(f"Query {running.id} has stopped, until RESUME: {error}")


class _MemoryCatalog:
    """The engine's own catalog and graph are the only copy, so most changes need nothing more."""

    def __init__(self, backlog: Backlog, catalog: Catalog, keeps_tables: bool) -> None:
        self.script_history: Metadata = {}
        self._backlog, self._dataflow = backlog, backlog.dataflow
        self._catalog, self._keeps_tables = catalog, keeps_tables
        self._queries_started = 0
        self._stored: dict[str, StoredQuery] = {}

    def refresh(self) -> None:
        pass

    def change(self, work: Callable[[], Result]) -> Result:
        return work()

    def check_source(self, source: Source, span: Span) -> Source:
        return source

    def add_source(self, source: Source) -> TopicNode:
        node = open_node(self._dataflow, self._catalog, source, keeps_table=self._keeps_tables)
        keep_changes(node)
        return node

    def replace_source(self, old: Source, new: Source) -> None:
        pass

    def drop_source(self, source: Source, *, deletes_topic: bool) -> None:
        close_node(self._dataflow, self._catalog, source.name)

    def put_type(self, name: str, type_: SqlType | None) -> None:
        pass

    def next_query_number(self) -> int:
        self._queries_started += 1
        return self._queries_started - 1

    def add_query(self, running: RunningQuery, stored: StoredQuery, start_ms: int | None) -> None:
        self._stored[running.id] = stored
        self._backlog.admit(running)
        if not (isinstance(running.sink, TopicNode) and running.sink.source.alert):
            replay_tables(self._dataflow, running)

    def stored_query(self, running: RunningQuery) -> StoredQuery:
        return self._stored[running.id]

    def stored_input(self, running: RunningQuery) -> None:
        return None

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        self._stored[running.id] = stored

    def drop_query(self, running: RunningQuery) -> None:
        self._stored.pop(running.id, None)
        self._backlog.tidy()

    def pause(self, running: RunningQuery) -> None:
        self._backlog.detach(running)

    def resume(self, running: RunningQuery) -> None:
        """It catches up at the end of the transaction."""


class _SharedLoop:
    """The reader of a push query that is given each row at once, so nothing ever waits for it."""

    def __init__(self, backlog: Backlog, running: RunningQuery) -> None:
        self.dataflow, self._backlog, self._running = backlog.dataflow, backlog, running

    def fetch(self) -> Sequence[Chunk]:
        return ()

    def is_current(self) -> bool:
        return True

    def lag(self) -> int:
        return self._backlog.lag(self._running)

    def close(self) -> None:
        del self.dataflow.graph.queries[self._running.id]
        self._backlog.tidy()
