"""The catalog of a data folder: each change to a source, a type or a query is also stored.

`load` builds all that is in memory from what is stored, at the start and after a rollback.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from msgspec import Struct, field, msgpack

from tailrace.backends.local.backfill import backfill
from tailrace.backends.local.offsets import Offset, offset_at
from tailrace.backends.local.topics import LogEntry, TopicLog
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph, RunningQuery, StoreFactory, TopicNode
from tailrace.engine.backend import Metadata, Result
from tailrace.engine.stored_queries import StoredQuery, replan
from tailrace.engine.tables import close_node, open_node
from tailrace.functions.registry import Functions
from tailrace.model.errors import Span, UsageError
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.state_store import Map, Serde
from tailrace.plan.builders import select_all
from tailrace.plan.catalog import Catalog
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.logs import Logs

_ROWS_PER_OPENING = 2**40


class _QueryEntry(Struct):
    number: int  # Queries take a row in the order that they were started in.
    stored: StoredQuery = field(name="recipe")
    sink: str
    fills_own_source: bool
    paused: bool = False
    error: str | None = None


class _UnplannedQuery(RunningQuery):
    """A stored query that needs a function which is gone. It can be ended, but is never run."""

    def __init__(self, query_id: str, entry: _QueryEntry, sink: TopicNode) -> None:
        own = entry.fills_own_source
        super().__init__(query_id, select_all(sink.source), sink, fills_own_source=own)
        self._reads = [each.name for each in entry.stored.sources if each.name != entry.sink]

    @property
    def source_names(self) -> list[str]:
        return self._reads


class StoredCatalog:
    """The sources with their logs, the types, and the queries with their state stores."""

    state: StateBackend
    metadata: Metadata
    script_history: Metadata
    offsets: Map  # Of the queries that are behind, and of outputs. Logs keep what these lack.
    topics: dict[int, TopicLog]

    def __init__(self, database: Database, dataflow: Dataflow, catalog: Catalog) -> None:
        self.logs = Logs(database)
        self.has_unplanned = False
        self._database, self._dataflow, self._catalog = database, dataflow, catalog
        self._opening = 0

    @property
    def last_block(self) -> int:
        return self.logs.last_id()

    def load(self, functions: Functions, *, allows_unplanned: bool) -> None:
        dataflow, self.has_unplanned = self._dataflow, False
        dataflow.graph = Graph(dataflow.context, bounded=False)
        dataflow.changed()
        self.state, self.topics = StateBackend(self._database), {}
        store = self.state.store("engine", "catalog")
        whole = partial(store.map, in_place=False, resident=True)
        self._types = whole("types", serde=_typed(SqlType))
        self._log_entries = whole("logs", serde=_typed(LogEntry))
        self._queries = whole("queries", serde=_typed(_QueryEntry))
        self._counters = whole("counters")
        self.offsets = whole("positions", serde=_typed(Offset))
        self.metadata = self.script_history = store.map("notes", in_place=False)
        self._catalog.sources, self._catalog.types = {}, dict(self._types.items())
        for log_id, entry in sorted(self._log_entries.items()):
            log = self._open_log(log_id, entry.source)
            if not entry.is_dropped:
                self._attach(log)
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            dataflow.graph.queries[query_id] = self._revive(
                query_id, entry, functions, allows_unplanned
            )
        # Rows are numbered in order of arrival, across restarts too.
        self._opening = self._counters.get("openings", 0) + 1
        dataflow.context.sequence = count(self._opening * _ROWS_PER_OPENING)

    def save(self) -> None:
        """Write what has changed. Opening is no change, so a full disk can still be read."""
        self.state.save()
        if self._database.sql.in_transaction and self._counters.get("openings") != self._opening:
            self._counters["openings"] = self._opening
            self.state.save()

    def refresh(self) -> None:
        pass

    def change(self, work: Callable[[], Result]) -> Result:
        return work()

    def check_source(self, source: Source, span: Span) -> Source:
        if source.name in self._catalog.sources:
            self._dataflow.compile()  # This loads the state that a replacement takes over.
        return source

    def add_source(self, source: Source) -> TopicNode:
        earlier = [log for log in self.topics.values() if log.source.topic == source.topic]
        log = self._open_log(max(self.topics, default=0) + 1, source)
        node, self._log_entries[log.id] = self._attach(log), LogEntry(source)
        if earlier and not source.derived:
            for copied in backfill(self._dataflow, self.logs, self.state, earlier, node):
                self.delete_log(copied)
        return node

    def replace_source(self, old: Source, new: Source) -> None:
        log, node = self.log_of(new.name), self._dataflow.graph.nodes[new.name]
        log.source, self._log_entries[log.id] = new, LogEntry(new)
        if new.deduplication != old.deduplication:  # What the old rule saw means nothing now.
            self.state.discard(f"source {log.id}", "repeats")
            node.deduplicator = None
            node.redefine(new)

    def drop_source(self, source: Source, *, deletes_topic: bool) -> None:
        log = self.log_of(source.name)
        for reader, offset in list(self.offsets.items()):
            if log.id in offset.blocks:
                del self.offsets[reader]
        close_node(self._dataflow, self._catalog, source.name)
        self.state.discard(f"source {log.id}")
        log.node, self._log_entries[log.id] = None, LogEntry(log.source, is_dropped=True)
        for each in list(self.topics.values()):
            is_unused = each.node is None and each.source.topic == source.topic
            if is_unused and (deletes_topic or not each.count):
                self.delete_log(each)

    def put_type(self, name: str, type_: SqlType | None) -> None:
        if type_ is None:
            del self._types[name]
        else:
            self._types[name] = type_

    def next_query_number(self) -> int:
        number: int = self._counters.get("queries", 0)
        self._counters["queries"] = number + 1
        return number

    def add_query(self, running: RunningQuery, stored: StoredQuery, start_ms: int | None) -> None:
        last = max((entry.number for entry in self._queries.values()), default=0)
        self._put_query(running, stored, last + 1)
        offset = offset_at(self.logs, self.logs_read_by(running), start_ms, tables=True)
        if self.logs.next_block(offset.blocks):
            self.offsets[running.id] = offset
            self.pause(running)

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None:
        for name in self.state.names(_owner(running)):
            if name.partition(":")[0] not in running.step_ids.values():
                self.state.discard(_owner(running), name)
        self._put_query(running, stored, self._queries[running.id].number)

    def drop_query(self, running: RunningQuery) -> None:
        self.state.discard(_owner(running))
        self.offsets.pop(running.id, None)
        del self._queries[running.id]

    def pause(self, running: RunningQuery) -> None:
        """Take a query out of its sources' loops. From now on it reads their logs."""
        if running.id not in self.offsets:
            logs = self.logs_read_by(running)
            self.offsets[running.id] = offset_at(self.logs, logs, None, tables=False)
        running.backlog = []
        self._dataflow.changed()
        self._save_status(running)

    def resume(self, running: RunningQuery) -> None:
        self._save_status(running)

    def log_of(self, name: str) -> TopicLog:
        log = self._dataflow.graph.nodes[name].log
        assert isinstance(log, TopicLog)
        return log

    def logs_read_by(self, running: RunningQuery) -> list[TopicLog]:
        return list(map(self.log_of, running.source_names))

    def delete_log(self, log: TopicLog) -> None:
        self.logs.delete(log.id, 0, self.last_block)
        self.state.discard(f"log {log.id}")
        del self.topics[log.id], self._log_entries[log.id]

    def state_sizes(self) -> dict[tuple[str, str], int]:
        sizes, logs = self.state.sizes(), (log for log in self.topics.values() if log.node)
        owners = {("query", q.id): _owner(q) for q in self._dataflow.graph.queries.values()}
        owners |= {("source", log.source.name): f"source {log.id}" for log in logs}
        return {label: sizes.get(owner, 0) for label, owner in owners.items()}

    def _revive(
        self, query_id: str, entry: _QueryEntry, functions: Functions, allows_unplanned: bool
    ) -> RunningQuery:
        sink = self._dataflow.graph.nodes[entry.sink]
        try:
            query = replan(query_id, entry.stored, functions)
        except UsageError:
            if not allows_unplanned:
                raise
            self.has_unplanned = True
            return _UnplannedQuery(query_id, entry, sink)
        running = RunningQuery(query_id, query, sink, fills_own_source=entry.fills_own_source)
        running.text, running.paused, running.error = entry.stored.text, entry.paused, entry.error
        running.backlog = [] if query_id in self.offsets else None
        running.stores = self._stores(_owner(running))
        return running

    def _put_query(self, running: RunningQuery, stored: StoredQuery, number: int) -> None:
        assert isinstance(running.sink, TopicNode)
        running.stores = self._stores(_owner(running))
        sink, own = running.sink.source.name, running.fills_own_source
        self._queries[running.id] = _QueryEntry(number, stored, sink, own)
        self._save_status(running)

    def _save_status(self, running: RunningQuery) -> None:
        entry = self._queries[running.id]
        entry.paused, entry.error = running.paused, running.error
        self._queries[running.id] = entry

    def _stores(self, owner: str) -> StoreFactory:
        return partial(self.state.store, owner)

    def _open_log(self, log_id: int, source: Source) -> TopicLog:
        store = self.state.store(f"log {log_id}", "log")
        self.topics[log_id] = TopicLog(log_id, source, self.logs, store, self._dataflow.clock)
        return self.topics[log_id]

    def _attach(self, log: TopicLog) -> TopicNode:
        stores = self._stores(f"source {log.id}")
        node = open_node(self._dataflow, self._catalog, log.source, stores, keeps_table=True)
        log.attach(node)
        return node


def _typed(type_: Any) -> Serde:
    return Serde(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


def _owner(running: RunningQuery) -> str:
    return f"query {running.id}"
