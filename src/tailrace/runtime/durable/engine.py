"""An engine whose catalog, logs, state and read positions are committed together.

All work happens inside `transaction`. If that fails for any reason but wrong SQL, it is rolled
back and everything in memory is read again from the last commit, so the two never disagree.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar

from msgspec import msgpack

from tailrace.compile.graph import Channel, Graph, Outlet, Running, Shelves, in_memory
from tailrace.model.errors import Span, SqlError, StorageError, UsageError
from tailrace.model.records import Record, Skip
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.shelves import Map, Packing
from tailrace.plan import actions
from tailrace.plan.catalog import Catalog
from tailrace.plan.steps import Query, scans
from tailrace.runtime.dataflow import Clock
from tailrace.runtime.durable.backfill import backfill
from tailrace.runtime.durable.readers import Follower, Position, position_at, replay
from tailrace.runtime.durable.recipes import QueryEntry, Recipe, cook, recipe_of
from tailrace.runtime.durable.topics import LogEntry, TopicLog
from tailrace.runtime.engine import Engine, Outcome, system_clock
from tailrace.runtime.log import ProcessingLog
from tailrace.runtime.tables import remembers_tables
from tailrace.sql.statements import Drop, Statement
from tailrace.storage.database import Database
from tailrace.storage.logs import Block, Logs
from tailrace.storage.shelves import Cabinet

T = TypeVar("T")

# If a stream of this name exists, the processing log is written to it.
PROCESSING_LOG = "KSQL_PROCESSING_LOG"
_MAINTAIN_EVERY_MS = 1000
_ROWS_PER_OPENING = 2**40


def _typed(type_: Any) -> Packing:
    return Packing(msgpack.encode, lambda key, data: msgpack.decode(data, type=type_))


class DurableEngine(Engine):
    notes: Map  # Plain data that connectors want committed with the rest, such as read positions.
    # Of the queries that are behind, and of any other lasting reader. Logs keep what they lack.
    positions: Map
    topics: dict[int, TopicLog]

    def __init__(self, folder: str, clock: Clock = system_clock) -> None:
        super().__init__(clock)
        self.database = Database(folder)
        self.logs = Logs(self.database)
        self.followers: dict[str, Follower] = {}
        self.on_commit: list[Callable[[], None]] = []  # Called after any that added to a log.
        self.openings = 0
        self._transients = count()
        self._is_loaded = False
        self._depth = 0
        self._recipe: Recipe | None = None
        self._skips: list[Skip] = []
        self._last_block = self._maintained_ms = 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another, it does nothing."""
        if self._depth:
            yield
            return
        self._depth += 1
        try:
            with self.database.explained():
                if not self._is_loaded:
                    self._load()
                try:
                    yield
                except (SqlError, UsageError):
                    self.commit()
                    raise
                self.commit()
        except BaseException as error:
            if not isinstance(error, SqlError | UsageError) or self.database.sql.in_transaction:
                self._roll_back()
            raise
        finally:
            self._depth -= 1

    def commit(self) -> None:
        # 1. What was skipped joins its own stream. 2. Old blocks go. 3. Changed state is written.
        # 4. All of it, and the blocks that each turn has added, becomes durable at once.
        self._write_skips()
        if abs(self.clock() - self._maintained_ms) >= _MAINTAIN_EVERY_MS:
            self._maintain()
        self.cabinet.save()
        if self.database.sql.in_transaction:
            self.database.commit()
            # 5. Only now may readers see the new blocks.
            if (last := self.logs.last_id()) != self._last_block:
                self._last_block = last
                for callback in list(self.on_commit):
                    callback()

    def atomically(self, work: Callable[[], None]) -> None:
        """Do some work and commit it, along with all that came before it in the transaction.

        If a query fails, the work is done again with every query set aside. They then catch up one
        by one, and the one that fails again is stopped. So `work` must hold nothing of the graph.
        """
        self.commit()
        if self._attempt(work) is not None:
            for running in self.graph.queries.values():
                self._detach(running)
            work()
            self.commit()

    def catch_up(self) -> bool:
        behind = [
            q
            for q in self.graph.queries.values()
            if q.backlog is not None and q.status == "RUNNING"
        ]
        if not behind:
            return False
        running = min(behind, key=self.graph.upstream_first().index)
        self.commit()
        if (error := self._attempt(partial(self._step, running))) is not None:
            failed = self.graph.queries[running.id]
            failed.error = str(error) or repr(error)
            self._save_query(failed)
            self.log.warn(f"Query {failed.id} has stopped, until RESUME: {failed.error}")
        return True

    def lag(self, position: Position | None) -> int:
        """Return how many records a reader has yet to read."""
        blocks = position.blocks if position else {}
        return sum(self.logs.count_after(log, block) for log, block in blocks.items())

    def follow(
        self,
        query: Query,
        outlet: Outlet,
        start: int | Position | None,
        log: ProcessingLog | None = None,
    ) -> Follower:
        """Start a push query: from a time, from a position, or from now."""
        sources = {self._log_of(scan.source.name).id: scan.source for scan in scans(query.root)}
        position = start
        if not isinstance(position, Position):
            topics = [self.topics[log_id] for log_id in sources]
            position = position_at(self.logs, topics, position, tables=remembers_tables(query))
            position.hidden_through = self.logs.last_id() if start is None else 0
        running = Running(f"TRANSIENT_{next(self._transients)}", query, outlet)
        running.text = query.span.text
        follower = Follower(running, sources, position, self.graph, self.clock, log)
        self.followers[running.id] = follower
        return follower

    def fetch(self, follower: Follower) -> Block | None:
        """Return a follower's next block. All that came before must have been committed."""
        return follower.fetch(self.logs, self.topics)

    def pulled_records(self, action: actions.PullQuery) -> Iterator[Record]:
        source = scans(action.query.root)[0].source
        if source.is_table:
            return super().pulled_records(action)
        return self.logs.records(self._log_of(source.name).id, source, self.logs.last_id())

    @property
    def has_subscribers(self) -> bool:
        return any(each.flow.log is self.log for each in list(self.followers.values()))

    def pump(self, *, ticks: bool = False, ends: bool = False) -> None:
        for follower in [each for each in self.followers.values() if each.flow.log is self.log]:
            while block := self.fetch(follower):
                follower.take(block)
            if ticks:
                follower.flow.tick()
            if ends:
                follower.flow.finish()

    def all_queries(self) -> list[Running]:
        return [*super().all_queries(), *(each.running for each in self.followers.values())]

    def subscribe(self, query: Query, outlet: Outlet, start_ms: int | None = None) -> Running:
        return self.follow(query, outlet, start_ms, self.log).running

    def stop(self, running: Running) -> None:
        if follower := self.followers.pop(running.id, None):
            follower.is_stopped = True
            follower.outlet.end()
        elif running.id in self.graph.queries:
            super().stop(running)
            self.cabinet.discard(_owner(running))
            self.positions.pop(running.id, None)
            del self._queries[running.id]

    def close(self) -> None:
        super().close()
        self.database.close()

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
        elif isinstance(action, actions.PutSource):
            log = self._log_of(action.source.name)
            log.source = action.source
            self._log_entries[log.id] = LogEntry(action.source)
        return outcome

    def _load(self) -> None:
        self.graph = Graph(self.context, bounded=False)
        self.catalog, self.cabinet, self.topics = Catalog(), Cabinet(self.database), {}
        self.changed()
        shelf = self.cabinet.shelf("engine", "catalog")
        whole = partial(shelf.map, in_place=False, resident=True)
        self._types = whole("types", packing=_typed(SqlType))
        self._log_entries = whole("logs", packing=_typed(LogEntry))
        self._queries = whole("queries", packing=_typed(QueryEntry))
        self.positions = whole("positions", packing=_typed(Position))
        self.notes = shelf.map("notes", in_place=False)
        shelf.keep("engine", self, "next_query_number", "openings")
        self.catalog.types.update(self._types.items())
        for log_id, entry in sorted(self._log_entries.items()):
            log = self._open_log(log_id, entry.source)
            if not entry.is_dropped:
                log.attach(super()._open_channel(entry.source, self._shelves(f"source {log_id}")))
        for query_id, entry in sorted(self._queries.items(), key=lambda item: item[1].number):
            query, sink = (
                cook(query_id, entry.recipe, self.functions),
                self.graph.channels[entry.sink],
            )
            running = Running(query_id, query, sink, fills_own_source=entry.fills_own_source)
            running.text, running.paused, running.error = (
                entry.recipe.text,
                entry.paused,
                entry.error,
            )
            running.backlog = [] if query_id in self.positions else None
            running.shelves = self._shelves(_owner(running))
            self.graph.queries[query_id] = running
        # Rows are numbered in order of arrival, across restarts too.
        self.openings += 1
        self.context.sequence = count(self.openings * _ROWS_PER_OPENING)
        self._is_loaded = True

    def _roll_back(self) -> None:
        self._is_loaded = False
        self._skips.clear()
        with self.database.explained():
            self.database.sql.rollback()

    def _attempt(self, work: Callable[[], None]) -> Exception | None:
        """Do and commit some work, or undo it and return the error. A failing disk raises."""
        tally = self.log.tally.copy()
        try:
            with self.database.explained():
                work()
                self.commit()
        except StorageError:
            raise
        except Exception as error:
            self._roll_back()
            self._load()
            self.log.tally = tally
            return error
        return None

    def _step(self, running: Running) -> None:
        position = self.positions[running.id]
        if block := self.logs.next_block(position.blocks):
            replay(self, running, self.topics[block.log].source, block, position)
            self.positions[running.id] = position
        else:
            del self.positions[running.id]
            running.backlog = None
            self.changed()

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

    def _open_channel(self, source: Source, shelves: Shelves = in_memory) -> Channel:
        earlier = [log for log in self.topics.values() if log.source.topic == source.topic]
        log = self._open_log(max(self.topics, default=0) + 1, source)
        log.attach(channel := super()._open_channel(source, self._shelves(f"source {log.id}")))
        self._log_entries[log.id] = LogEntry(source)
        if earlier and not source.derived:
            for copied in backfill(self, self.logs, earlier, channel):
                self._delete_log(copied)
        return channel

    def _close_channel(self, name: str) -> None:
        log = self._log_of(name)
        for follower in list(self.followers.values()):
            if log.id in follower.position.blocks:
                self.stop(follower.running)
        for reader in [
            key for key, position in self.positions.items() if log.id in position.blocks
        ]:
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
        old = self._queries.get(running.id)
        number = (
            old.number if old else max((e.number for e in self._queries.values()), default=0) + 1
        )
        entry = QueryEntry(number, self._recipe, running.sink.source.name, running.fills_own_source)
        self._queries[running.id] = entry
        self._save_query(running)

    def _save_query(self, running: Running) -> None:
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
        self._save_query(running)

    def _resume(self, running: Running) -> None:
        self._save_query(running)

    def _put_source(self, source: Source, query: Query | None, span: Span) -> str:
        self.program  # noqa: B018  (State must be loaded before a replacement takes it over.)
        return super()._put_source(source, query, span)

    def _write_skips(self) -> None:
        wanted = PROCESSING_LOG in self.graph.channels
        self.log.to_stream = self._skips.append if wanted else None
        if wanted and self._skips:
            names = [column.name.lower() for column in self.catalog.sources[PROCESSING_LOG].columns]
            skips: Sequence[Skip] = self._skips
            records = [
                Record([getattr(s, name, None) for name in names], self.clock()) for s in skips
            ]
            self.put(PROCESSING_LOG, records, None)
        # What the log's own readers skip is not written to it, or there would be no end.
        self._skips.clear()

    def _maintain(self) -> None:
        self._maintained_ms, last = self.clock(), self.logs.last_id()
        for log in list(self.topics.values()):
            pins = (position.blocks.get(log.id, last) for position in self.positions.values())
            # A push query that is close behind gets the time to read what was just committed.
            log.maintain(min([self._last_block, *pins]))
            if log.channel is None and not log.count:
                self._delete_log(log)


def _owner(running: Running) -> str:
    return f"query {running.id}"
