"""The engine on Kafka. It has the methods of a durable one, so the same server runs over it."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from secrets import token_hex
from threading import Event, RLock, Thread
from time import monotonic
from typing import Any, TypeVar

from tailrace.backends.kafka.catalog import SharedCatalog
from tailrace.backends.kafka.inserts import Inlet, widest
from tailrace.backends.kafka.readers import Follower, TableCopy, stream_records
from tailrace.backends.kafka.stages import waiting_for_children
from tailrace.backends.kafka.tails import Run
from tailrace.backends.kafka.task_manager import Crew
from tailrace.backends.kafka.topics import internal_topics
from tailrace.backends.kafka.workers import Host
from tailrace.backends.local.backend import skip_records
from tailrace.connectors.kafka.broker import Broker, KafkaFailure
from tailrace.connectors.kafka.delivery import Delivery
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.connectors.schema_registry import RegistryFailure
from tailrace.dataflow.dataflow import Clock, Dataflow
from tailrace.dataflow.graph import Collector, RunningQuery
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.processing_log import PROCESSING_LOG, Cursor, ProcessingLog
from tailrace.engine.engine import Outcome, system_clock
from tailrace.engine.tables import stored_records
from tailrace.model.errors import DataError, Script, TailraceError, UsageError
from tailrace.model.records import Batch, Field, Record, Skip
from tailrace.plan.actions import PullQuery
from tailrace.plan.steps import Query, scans
from tailrace.sql.statements import ControlQuery, Drop, Statement
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.sqlite_file import check_not_unfinished

Reader = TypeVar("Reader")

_UPKEEP_SECONDS = 0.05
_DELETE_AFTER_SECONDS = 3  # By then, the other servers have stopped the query too.
_REPEAT_WARNING_SECONDS = 60


class ClusterEngine(SharedCatalog):
    """Nothing runs before its first transaction, so that Python functions can be added first."""

    def __init__(
        self, settings: KafkaSettings, folder: str, service_id: str, clock: Clock = system_clock
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", service_id):
            cause = f"{service_id!r} cannot be a service id, as it is a part of topics' names."
            raise UsageError(cause, fix="Use letters, digits, dots, hyphens and underscores.")
        self._inlets: dict[str, Inlet] = {}
        check_not_unfinished(folder)
        broker, folder = Broker(settings), os.path.join(folder, f"kafka-{service_id}")
        super().__init__(broker, service_id, clock)
        self.database = Database(folder)
        if start := settings.own.get("tailrace.auto.offset.reset"):
            self.properties["auto.offset.reset"] = start
        self.state_backend = StateBackend(self.database)
        self.notes = self.state_backend.store("engine", "catalog").map("notes", in_place=False)
        self.followers: dict[str, Follower] = {}
        self.on_commit: list[Callable[[], None]] = []  # It has no logs, so there is none to tell.
        self.topics: dict[int, Any] = {}
        self.positions: dict[str, Any] = {}  # Here, a query's position is its worker.
        self._copies: dict[str, TableCopy] = {}
        self._transients, self._depth = count(), 0
        self._delivery = Delivery(broker)
        self._filled: dict[Inlet, None] = {}  # Those with records that are yet to be written.
        self._lock, self._closing = RLock(), Event()
        self._skipped: deque[list[Skip]] = deque()  # By workers, on their way to the log.
        self._skips: list[Skip] = []  # On their way to the log's stream.
        self._warned_at: dict[str, float] = {}
        self._doomed: list[tuple[float, list[str]]] = []  # Topics, and when to delete them.
        self.log.to_stream = self._skips.append
        server_id = self.notes.setdefault("server id", token_hex(8))
        self._crew = Crew(Host(broker, folder, server_id, clock, self._skipped.append, self._warn))
        self._upkeep = Thread(target=self._keep_up, name="upkeep", daemon=True)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self._depth += 1
            try:
                if self._depth == 1:
                    self.commands.poll()
                    self.load()
                if self._upkeep.ident is None:
                    self._upkeep.start()
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self._commit()

    def parse(
        self,
        script: Script,
        parameters: Sequence[object] = (),
        variables: Mapping[str, object] | None = None,
    ) -> Iterator[Statement]:
        """A statement sees all that any server has answered before it."""
        with self.transaction():
            self.commands.catch_up()
            self.load()
        return super().parse(script, parameters, variables)

    def execute(self, statement: Statement) -> Outcome:
        if not isinstance(statement, Drop | ControlQuery):
            return super().execute(statement)
        before = {name: internal_topics(self.topology(name)) for name in self.graph.queries}
        deletes = isinstance(statement, Drop) and statement.delete_topic and statement.name.text
        source = self.catalog.sources.get(deletes or "")
        outcome = super().execute(statement)
        for name in before.keys() - self.graph.queries.keys():
            self._doomed.append((monotonic() + _DELETE_AFTER_SECONDS, before[name]))
        if source and not self.graph.on_topic(source.topic):
            self.broker.delete([source.topic])
            self.broker.schemas.forget(source)
        return outcome

    def load(self) -> bool:
        if is_new := super().load():
            self._crew.match(self.commands.queries, self.topology)
            self.positions, sources = dict(self._crew.workers), self.catalog.sources
            for name in [name for name, c in self._copies.items() if c.source != sources.get(name)]:
                self._copies.pop(name).close()
            for follower in list(self.followers.values()):
                if not sources.keys() >= set(follower.running.source_names):
                    self.stop(follower.running)
        for name, worker in self._crew.workers.items():
            if worker.error and (running := self.graph.queries.get(name)) and not running.error:
                running.error = worker.error
                self.log.report(f"Query {name} has stopped on this server: {worker.error}")
        return is_new

    def changed(self) -> None:
        super().changed()
        self._inlets.clear()

    def lag(self, position: Any) -> int:
        """Return how many records this server's share of a query has yet to read."""
        return getattr(position, "lag", 0)

    def reader(
        self, topic: str, kind: Callable[[tuple[Field, ...]], Reader]
    ) -> tuple[Layout, Reader]:
        inlet = self._inlet(topic)
        return inlet.reader(inlet.source.name, kind)

    def atomically(self, work: Callable[[], None]) -> None:
        """Take in records, and return once Kafka has them. It may store some and not others."""
        try:
            work()
            for inlet in self._filled:
                inlet.write(self.broker, self._delivery)
        finally:
            while self._filled:
                self._filled.popitem()[0].catcher.drain()

    def feed(self, topic: str, name: str, layout: Layout, batch: Batch) -> None:
        """Call it inside `atomically`, which writes the records."""
        self._filled[inlet := self._inlet(topic)] = None
        inlet.feed(topic, name, layout, batch)

    def put(self, name: str, records: Iterable[Record], cursor: Cursor | None) -> None:
        """Call it inside `atomically`, which writes the records."""
        self._filled[inlet := Inlet(self, self.catalog.sources[name], self.broker.schemas)] = None
        inlet.put(name, records, cursor)

    def tick(self, now_ms: int | None = None) -> int:
        """Workers read the clock themselves."""
        return self.clock()

    def finish(self) -> None:
        raise UsageError("A topic's input never ends, so its windows cannot all be closed.")

    def follow(
        self,
        query: Query,
        collector: Collector,
        start: int | None,
        log: ProcessingLog | None = None,
    ) -> Follower:
        query = waiting_for_children(query, self.child_grace_ms(query))
        running = RunningQuery(f"TRANSIENT_{next(self._transients)}", query, collector)
        running.text = query.span.text
        follower = Follower(self.broker, running, start, Dataflow(self.clock, log=log))
        self.followers[running.id] = follower
        return follower

    def fetch(self, follower: Follower) -> list[Run] | None:
        return follower.fetch()

    def subscribe(
        self, query: Query, collector: Collector, start_ms: int | None = None
    ) -> RunningQuery:
        return self.follow(query, collector, start_ms, self.log).running

    def pulled_records(self, action: PullQuery) -> Iterator[Record]:
        source = scans(action.query.root)[0].source
        if not source.is_table:
            return stream_records(self.broker, source, self.clock)
        if source.name not in self._copies:
            self._copies[source.name] = TableCopy(self.broker, source, self.clock)
        try:
            (copy := self._copies[source.name]).catch_up()
        except RegistryFailure:  # It has read past records that it could not take in.
            self._copies.pop(source.name).close()
            raise
        return iter(list(stored_records(copy.node, action.keys, action.windows)))

    def all_queries(self) -> list[RunningQuery]:
        return [*super().all_queries(), *(each.running for each in self.followers.values())]

    def stop(self, running: RunningQuery) -> None:
        if follower := self.followers.pop(running.id, None):
            follower.is_stopped = True
            follower.tail.close()
            follower.collector.end()
        else:
            super().stop(running)

    def close(self) -> None:
        self._closing.set()
        with self._lock, ExitStack() as stack:
            stack.callback(self.database.close)
            stack.callback(self.commands.close)
            for copy in self._copies.values():
                stack.callback(copy.close)
            super().close()
            self._crew.close()
            self._doomed = [(0, topics) for _, topics in self._doomed]
            try:
                self._tend()
                self._commit()
            except KafkaFailure as failure:
                self._warn(f"Topics of ended queries may be left. {failure.cause}")

    def _inlet(self, topic: str) -> Inlet:
        if topic not in self._inlets:
            source = widest([node.source for node in self.graph.on_topic(topic)])
            self._inlets[topic] = Inlet(self, source, self.broker.schemas)
        return self._inlets[topic]

    def _commit(self) -> None:
        assert not self._filled, "Records were taken in outside `atomically`."
        if (source := self.catalog.sources.get(PROCESSING_LOG)) and self._skips:
            records = skip_records(source, self._skips, self.clock())
            self._skips.clear()
            try:
                self.atomically(lambda: self.put(PROCESSING_LOG, records, None))
            except DataError as error:  # The work that they are about has not failed.
                self._warn(f"{PROCESSING_LOG} lacks some entries. {error.cause}")
        self._skips.clear()
        with self.database.explained():
            self.state_backend.save()
            self.database.commit()

    def _warn(self, message: str) -> None:
        """Say it again once in a while, as long as it keeps happening."""
        last = self._warned_at.get(message, -_REPEAT_WARNING_SECONDS)
        if monotonic() - last >= _REPEAT_WARNING_SECONDS and self.log.on_warning:
            self._warned_at[message] = monotonic()
            self.log.on_warning(message)

    def _keep_up(self) -> None:
        while not self._closing.wait(_UPKEEP_SECONDS):
            try:
                with self._lock:
                    if not self._closing.is_set():
                        with self.transaction():
                            self._tend()
            except TailraceError as error:
                self._warn(str(error))
            except Exception as error:  # Failed queries and skipped records must still be told.
                self._warn(f"Upkeep failed, and will be tried again: {error!r}")

    def _tend(self) -> None:
        for _ in range(len(self._skipped)):
            skips = self._skipped.popleft()
            self.log.tally.update(Counter(("skipped", skip.reason) for skip in skips))
            for skip in skips:
                self.log.add(skip)
        for follower in [each for each in self.followers.values() if each.dataflow.log is self.log]:
            follower.pump(_UPKEEP_SECONDS)
        while self._doomed and self._doomed[0][0] <= monotonic():
            self.broker.delete(self._doomed.pop(0)[1])
        self._crew.tidy()
