"""The lasting half of the engine: each change to a source, type or query is also stored.

`_load` builds all that is in memory from what is stored, at the start and after a rollback.
"""

from functools import partial
from itertools import count
from typing import Any

from msgspec import msgpack

from tailrace.backends.local.backfill import backfill
from tailrace.backends.local.readers import Position, position_at
from tailrace.backends.local.topics import LogEntry, TopicLog
from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import Graph, RunningQuery, StoreFactory, TopicNode, in_memory
from tailrace.engine.engine import Engine, Outcome, system_clock
from tailrace.engine.stored_queries import QueryEntry, Recipe, StandIn, cook, recipe_of
from tailrace.model.errors import Span, UsageError
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.state_store import Map, Serde
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query
from tailrace.sql.statements import Drop, Statement
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.logs import Logs

_ROWS_PER_OPENING = 2**40


class StoredCatalog(Engine):
    state_backend: StateBackend
    notes: Map  # Plain data that connectors want committed with the rest, such as read positions.
    # Of the queries that are behind, and of any other lasting reader. Logs keep what they lack.
    positions: Map
    topics: dict[int, TopicLog]

    def __init__(self, folder: str, clock: Clock = system_clock) -> None:
        super().__init__(clock)
        self.database = Database(folder)
        self.logs = Logs(self.database)
        self._recipe: Recipe | None = None
        self._opening = 0
        self._takes_stand_ins = False

    def plan(self, statement: Statement) -> actions.Action:
        action = super().plan(statement)
        variables = self._visible_variables
        self._recipe = recipe_of(statement, action, self.catalog, variables, self.properties)
        return action

    def execute(self, statement: Statement) -> Outcome:
        dropped = isinstance(statement, Drop) and self.catalog.sources.get(statement.name.text)
        outcome = super().execute(statement)
        if dropped and isinstance(statement, Drop) and statement.delete_topic:
            for log in list(self.topics.values()):
                if log.node is None and log.source.topic == dropped.topic:
                    self._delete_log(log)
        return outcome

    def apply(self, action: actions.Action, span: Span) -> Outcome:
        if isinstance(action, actions.PutSource | actions.StartInsert):
            self.start_ms(span)  # If it is wrong, refuse before anything changes.
        outcome = super().apply(action, span)
        if isinstance(action, actions.PutType):
            self._types.pop(action.name, None)
            self._types.update({action.name: action.type} if action.type else {})
        return outcome

    def stop(self, running: RunningQuery) -> None:
        if running.id in self.graph.queries:
            super().stop(running)
            self.state_backend.discard(_owner(running))
            self.positions.pop(running.id, None)
            del self._queries[running.id]

    def close(self) -> None:
        super().close()
        self.database.close()

    def _load(self) -> None:
        self.graph = Graph(self.context, bounded=False)
        self.catalog, self.state_backend, self.topics = Catalog(), StateBackend(self.database), {}
        self.changed()
        store = self.state_backend.store("engine", "catalog")
        whole = partial(store.map, in_place=False, resident=True)
        self._types = whole("types", serde=_typed(SqlType))
        self._log_entries = whole("logs", serde=_typed(LogEntry))
        self._queries = whole("queries", serde=_typed(QueryEntry))
        self._counters = whole("counters")
        self.positions = whole("positions", serde=_typed(Position))
        self.notes = store.map("notes", in_place=False)
        self.catalog.types.update(self._types.items())
        for log_id, entry in sorted(self._log_entries.items()):
            log = self._open_log(log_id, entry.source)
            if not entry.is_dropped:
                log.attach(super()._open_node(entry.source, self._stores(f"source {log_id}")))
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            self.graph.queries[query_id] = self._revive(query_id, entry)
        self.next_query_number = self._counters.get("queries", 0)
        # Rows are numbered in order of arrival, across restarts too.
        self._opening = self._counters.get("openings", 0) + 1
        self.context.sequence = count(self._opening * _ROWS_PER_OPENING)

    def _save(self) -> None:
        """Write what has changed. Opening is no change, so a full disk can still be read."""
        self.state_backend.save()
        if self.database.sql.in_transaction and self._counters.get("openings") != self._opening:
            self._counters["openings"] = self._opening
            self.state_backend.save()

    def _revive(self, query_id: str, entry: QueryEntry) -> RunningQuery:
        sink = self.graph.nodes[entry.sink]
        try:
            query = cook(query_id, entry.recipe, self.functions)
        except UsageError:
            if self._takes_stand_ins:
                return StandIn(query_id, entry, sink)
            raise
        running = RunningQuery(query_id, query, sink, fills_own_source=entry.fills_own_source)
        running.text, running.paused, running.error = entry.recipe.text, entry.paused, entry.error
        running.backlog = [] if query_id in self.positions else None
        running.stores = self._stores(_owner(running))
        return running

    def _query_number(self) -> int:
        self._counters["queries"] = self.next_query_number + 1
        return super()._query_number()

    def _stores(self, owner: str) -> StoreFactory:
        return partial(self.state_backend.store, owner)

    def _log_of(self, name: str) -> TopicLog:
        log = self.graph.nodes[name].log
        assert isinstance(log, TopicLog)
        return log

    def _open_log(self, log_id: int, source: Source) -> TopicLog:
        store = self.state_backend.store(f"log {log_id}", "log")
        self.topics[log_id] = TopicLog(log_id, source, self.logs, store, self.clock)
        return self.topics[log_id]

    def _delete_log(self, log: TopicLog) -> None:
        self.logs.delete(log.id, 0, self.logs.last_id())
        self.state_backend.discard(f"log {log.id}")
        del self.topics[log.id], self._log_entries[log.id]

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        old = self.catalog.sources.get(source.name)
        if old is None:
            return super()._put_source(source, query, span)
        self.program  # noqa: B018  (State must be loaded before a replacement takes it over.)
        message, log = super()._put_source(source, query, span), self._log_of(source.name)
        log.source, self._log_entries[log.id] = source, LogEntry(source)
        if source.deduplication != old.deduplication:  # What the old rule saw means nothing now.
            self.state_backend.discard(f"source {log.id}", "repeats")
            node = self.graph.nodes[source.name]
            node.deduplicator = None
            node.redefine(source)
        return message

    def _open_node(self, source: Source, stores: StoreFactory = in_memory) -> TopicNode:
        earlier = [log for log in self.topics.values() if log.source.topic == source.topic]
        log = self._open_log(max(self.topics, default=0) + 1, source)
        log.attach(node := super()._open_node(source, self._stores(f"source {log.id}")))
        self._log_entries[log.id] = LogEntry(source)
        if earlier and not source.derived:
            for copied in backfill(self, self.logs, self.state_backend, earlier, node):
                self._delete_log(copied)
        return node

    def _close_node(self, name: str) -> None:
        log = self._log_of(name)
        for reader, position in list(self.positions.items()):
            if log.id in position.blocks:
                del self.positions[reader]
        super()._close_node(name)
        self.state_backend.discard(f"source {log.id}")
        log.node, self._log_entries[log.id] = None, LogEntry(log.source, is_dropped=True)
        if not log.count:
            self._delete_log(log)

    def _admit(self, running: RunningQuery, span: Span) -> None:
        super()._admit(running, span)
        assert self._recipe is not None and isinstance(running.sink, TopicNode)
        running.stores = self._stores(_owner(running))
        for name in self.state_backend.names(_owner(running)):
            if name.partition(":")[0] not in running.step_ids.values():
                self.state_backend.discard(_owner(running), name)
        last = max((entry.number for entry in self._queries.values()), default=0)
        number = self._queries[running.id].number if running.id in self._queries else last + 1
        entry = QueryEntry(number, self._recipe, running.sink.source.name, running.fills_own_source)
        self._queries[running.id] = entry
        self._save_status(running)

    def _save_status(self, running: RunningQuery) -> None:
        entry = self._queries[running.id]
        entry.paused, entry.error = running.paused, running.error
        self._queries[running.id] = entry

    def _begin(self, running: RunningQuery) -> None:
        topics = [self._log_of(name) for name in running.source_names]
        position = position_at(self.logs, topics, self.start_ms(running.query.span), tables=True)
        if self.logs.next_block(position.blocks):
            self.positions[running.id] = position
            super()._detach(running)

    def _detach(self, running: RunningQuery) -> None:
        if running.id not in self.positions:
            topics = [self._log_of(name) for name in running.source_names]
            self.positions[running.id] = position_at(self.logs, topics, None, tables=False)
        super()._detach(running)
        self._save_status(running)

    def _resume(self, running: RunningQuery) -> None:
        self._save_status(running)


def _typed(type_: Any) -> Serde:
    return Serde(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


def _owner(running: RunningQuery) -> str:
    return f"query {running.id}"
