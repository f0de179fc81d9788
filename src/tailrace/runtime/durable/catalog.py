"""The lasting half of the engine: each change to a source, type or query is also stored.

`_load` builds all that is in memory from what is stored, at the start and after a rollback.
"""

from functools import partial
from itertools import count
from typing import Any

from msgspec import msgpack

from tailrace.dataflow.dataflow import Clock
from tailrace.dataflow.graph import Channel, Graph, Running, Shelves, in_memory
from tailrace.model.errors import Span, UsageError
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.state_store import Map, Packing
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query
from tailrace.runtime.durable.backfill import backfill
from tailrace.runtime.durable.readers import Position, position_at
from tailrace.runtime.durable.recipes import QueryEntry, Recipe, StandIn, cook, recipe_of
from tailrace.runtime.durable.topics import LogEntry, TopicLog
from tailrace.runtime.engine import Engine, Outcome, system_clock
from tailrace.sql.statements import Drop, Statement
from tailrace.state.backend import Cabinet
from tailrace.state.database import Database
from tailrace.state.logs import Logs

_ROWS_PER_OPENING = 2**40


class StoredCatalog(Engine):
    cabinet: Cabinet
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
                if log.channel is None and log.source.topic == dropped.topic:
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

    def stop(self, running: Running) -> None:
        if running.id in self.graph.queries:
            super().stop(running)
            self.cabinet.discard(_owner(running))
            self.positions.pop(running.id, None)
            del self._queries[running.id]

    def close(self) -> None:
        super().close()
        self.database.close()

    def _load(self) -> None:
        self.graph = Graph(self.context, bounded=False)
        self.catalog, self.cabinet, self.topics = Catalog(), Cabinet(self.database), {}
        self.changed()
        shelf = self.cabinet.shelf("engine", "catalog")
        whole = partial(shelf.map, in_place=False, resident=True)
        self._types = whole("types", packing=_typed(SqlType))
        self._log_entries = whole("logs", packing=_typed(LogEntry))
        self._queries = whole("queries", packing=_typed(QueryEntry))
        self._counters = whole("counters")
        self.positions = whole("positions", packing=_typed(Position))
        self.notes = shelf.map("notes", in_place=False)
        self.catalog.types.update(self._types.items())
        for log_id, entry in sorted(self._log_entries.items()):
            log = self._open_log(log_id, entry.source)
            if not entry.is_dropped:
                log.attach(super()._open_channel(entry.source, self._shelves(f"source {log_id}")))
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            self.graph.queries[query_id] = self._revive(query_id, entry)
        self.next_query_number = self._counters.get("queries", 0)
        # Rows are numbered in order of arrival, across restarts too.
        self._opening = self._counters.get("openings", 0) + 1
        self.context.sequence = count(self._opening * _ROWS_PER_OPENING)

    def _save(self) -> None:
        """Write what has changed. Opening is no change, so a full disk can still be read."""
        self.cabinet.save()
        if self.database.sql.in_transaction and self._counters.get("openings") != self._opening:
            self._counters["openings"] = self._opening
            self.cabinet.save()

    def _revive(self, query_id: str, entry: QueryEntry) -> Running:
        sink = self.graph.channels[entry.sink]
        try:
            query = cook(query_id, entry.recipe, self.functions)
        except UsageError:
            if self._takes_stand_ins:
                return StandIn(query_id, entry, sink)
            raise
        running = Running(query_id, query, sink, fills_own_source=entry.fills_own_source)
        running.text, running.paused, running.error = entry.recipe.text, entry.paused, entry.error
        running.backlog = [] if query_id in self.positions else None
        running.shelves = self._shelves(_owner(running))
        return running

    def _query_number(self) -> int:
        self._counters["queries"] = self.next_query_number + 1
        return super()._query_number()

    def _shelves(self, owner: str) -> Shelves:
        return partial(self.cabinet.shelf, owner)

    def _log_of(self, name: str) -> TopicLog:
        log = self.graph.channels[name].log
        assert isinstance(log, TopicLog)
        return log

    def _open_log(self, log_id: int, source: Source) -> TopicLog:
        shelf = self.cabinet.shelf(f"log {log_id}", "log")
        self.topics[log_id] = TopicLog(log_id, source, self.logs, shelf, self.clock)
        return self.topics[log_id]

    def _delete_log(self, log: TopicLog) -> None:
        self.logs.delete(log.id, 0, self.logs.last_id())
        self.cabinet.discard(f"log {log.id}")
        del self.topics[log.id], self._log_entries[log.id]

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        old = self.catalog.sources.get(source.name)
        if old is None:
            return super()._put_source(source, query, span)
        self.program  # noqa: B018  (State must be loaded before a replacement takes it over.)
        message, log = super()._put_source(source, query, span), self._log_of(source.name)
        log.source, self._log_entries[log.id] = source, LogEntry(source)
        if source.deduplication != old.deduplication:  # What the old rule saw means nothing now.
            self.cabinet.discard(f"source {log.id}", "repeats")
            channel = self.graph.channels[source.name]
            channel.repeats = None
            channel.redefine(source)
        return message

    def _open_channel(self, source: Source, shelves: Shelves = in_memory) -> Channel:
        earlier = [log for log in self.topics.values() if log.source.topic == source.topic]
        log = self._open_log(max(self.topics, default=0) + 1, source)
        log.attach(channel := super()._open_channel(source, self._shelves(f"source {log.id}")))
        self._log_entries[log.id] = LogEntry(source)
        if earlier and not source.derived:
            for copied in backfill(self, self.logs, self.cabinet, earlier, channel):
                self._delete_log(copied)
        return channel

    def _close_channel(self, name: str) -> None:
        log = self._log_of(name)
        for reader, position in list(self.positions.items()):
            if log.id in position.blocks:
                del self.positions[reader]
        super()._close_channel(name)
        self.cabinet.discard(f"source {log.id}")
        log.channel, self._log_entries[log.id] = None, LogEntry(log.source, is_dropped=True)
        if not log.count:
            self._delete_log(log)

    def _admit(self, running: Running, span: Span) -> None:
        super()._admit(running, span)
        assert self._recipe is not None and isinstance(running.sink, Channel)
        running.shelves = self._shelves(_owner(running))
        for name in self.cabinet.names(_owner(running)):
            if name.partition(":")[0] not in running.step_ids.values():
                self.cabinet.discard(_owner(running), name)
        last = max((entry.number for entry in self._queries.values()), default=0)
        number = self._queries[running.id].number if running.id in self._queries else last + 1
        entry = QueryEntry(number, self._recipe, running.sink.source.name, running.fills_own_source)
        self._queries[running.id] = entry
        self._save_status(running)

    def _save_status(self, running: Running) -> None:
        entry = self._queries[running.id]
        entry.paused, entry.error = running.paused, running.error
        self._queries[running.id] = entry

    def _begin(self, running: Running) -> None:
        topics = [self._log_of(name) for name in running.source_names]
        position = position_at(self.logs, topics, self.start_ms(running.query.span), tables=True)
        if self.logs.next_block(position.blocks):
            self.positions[running.id] = position
            super()._detach(running)

    def _detach(self, running: Running) -> None:
        if running.id not in self.positions:
            topics = [self._log_of(name) for name in running.source_names]
            self.positions[running.id] = position_at(self.logs, topics, None, tables=False)
        super()._detach(running)
        self._save_status(running)

    def _resume(self, running: Running) -> None:
        self._save_status(running)


def _typed(type_: Any) -> Packing:
    return Packing(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


def _owner(running: Running) -> str:
    return f"query {running.id}"
