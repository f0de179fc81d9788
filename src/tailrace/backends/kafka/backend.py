"""The backend on Kafka. Topics hold the catalog and the records, and workers run the queries.

This server's own dataflow never takes a row. Its graph is there to be listed and planned against.
Inserted rows go straight to their topic, and each query's worker commits its own transactions.
"""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import starmap
from secrets import token_hex

from msgspec.structs import replace

from tailrace.backends.kafka.catalog import SharedCatalog
from tailrace.backends.kafka.cluster import KafkaCluster
from tailrace.backends.kafka.inserts import Inserts
from tailrace.backends.kafka.lags import Lags
from tailrace.backends.kafka.output_offsets import SharedOutputOffsets
from tailrace.backends.kafka.processes import Setup, WorkerProcess
from tailrace.backends.kafka.pulls import PullReader
from tailrace.backends.kafka.readers import PushReader
from tailrace.backends.kafka.rollups import waiting_for_children
from tailrace.backends.kafka.task_manager import TaskManager
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.settings import KafkaSettings
from tailrace.connectors.kafka.topics import places_of
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import PROCESSING_LOG, ProcessingLog, skip_records
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.skip_counts import RecordId, SkipCounts, of_query
from tailrace.engine.backend import Metadata, Snapshot, Usage
from tailrace.engine.clock import Reminder, clock_of
from tailrace.functions.registry import Functions
from tailrace.model.errors import DataError, UsageError
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record, Skip
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.plan.catalog import Catalog
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database
from tailrace.state.sqlite_file import check_not_unfinished

_LOGGED_CHARACTERS = 2**16  # An entry must fit in a message, whatever its record was.


class KafkaBackend:
    """One server's part in a service that runs on a Kafka cluster.

    No query starts before the first transaction, so that Python functions can be added first.
    """

    commit_group = None
    is_durable = is_shared = True
    is_settled = False
    output_offsets: SharedOutputOffsets | None = None

    def __init__(
        self,
        settings: KafkaSettings,
        folder: str,
        service_id: str,
        clock: Callable[[], int] | None = None,
        budget: MemoryBudget | None = None,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", service_id):
            cause = f"{service_id!r} cannot be a service id, as it is a part of topics' names."
            raise UsageError(cause, fix="Use letters, digits, dots, hyphens and underscores.")
        check_not_unfinished(folder)
        settings = replace(settings, reader_group=f"_tailrace-{service_id}-reader")
        self.broker, folder = Broker(settings), os.path.join(folder, f"kafka-{service_id}")
        self.dataflow, self.catalog, self.schemas = (
            Dataflow(clock_of(clock), budget=budget),
            Catalog(),
            self.broker.schemas,
        )
        self.cluster = KafkaCluster(self.broker, service_id)
        self.catalog_store = SharedCatalog(
            self.broker,
            service_id,
            self.dataflow,
            self.catalog,
            lambda: self._tasks.await_change(),
            self._follow_catalog,
        )
        if start := settings.own.get("tailrace.auto.offset.reset"):
            self.dataflow.properties["auto.offset.reset"] = start
        self._database = Database(folder)
        self._state = StateBackend(self._database, self.dataflow.budget)
        self.metadata: Metadata = self._state.store("engine", "catalog").map(
            "notes", in_place=False
        )
        self.folder, self.alert_store = folder, self._state.store("engine", "alerts")
        self._inserts = Inserts(self.broker, self.dataflow)
        self._pulls = PullReader(self.broker, folder, self.dataflow.clock, self.dataflow.budget)
        self._log, self._remind = self.dataflow.log, Reminder(self.dataflow.log.report)
        # From the workers, and not yet in this server's log.
        self._logged: deque[tuple[str, Counter[tuple[str, str]], list[Skip]]] = deque()
        # Logged, and not yet written to the log's topic. Each says if it is about an inserted row.
        self._skips: list[tuple[Skip, bool]] = []
        self._log.to_stream = lambda entry: self._skips.append((entry, bool(self._log.cursor)))
        self._counted: set[str] = set()  # The topics and queries whose skips are counted.
        server_id = self.metadata.setdefault("server id", token_hex(8))
        self._context = context = WorkerContext(
            self.broker,
            folder,
            server_id,
            self.dataflow.clock,
            lambda name, tally, skips: self._logged.append((name, tally, skips)),
            self._remind,
            self.dataflow.budget,
        )
        self._tasks, self._lags = TaskManager(context), Lags(self.broker)
        self._processes: list[WorkerProcess] = []
        self._is_closing = False

    def keep_output_offsets(self) -> None:
        topic = f"_tailrace-{self.cluster.service_id}-outputs"
        self.output_offsets = SharedOutputOffsets(
            self.broker, topic, self.dataflow, self.catalog, self._lags
        )

    def add_processes(self, count: int, functions: Sequence[str]) -> list[WorkerProcess]:
        """Return more processes for this server's tasks. Each runs while it is entered."""
        context, service_id = self._context, self.cluster.service_id
        for number in range(2, count + 2):
            place = f"{context.server_id}-{number}", os.path.join(self.folder, f"worker-{number}")
            limit = context.budget.limit_bytes
            setup = Setup(self.broker.settings, service_id, *place, limit, list(functions))
            self._processes.append(WorkerProcess(setup, context))
        return self._processes

    @contextmanager
    def transaction(self, functions: Functions, *, removes: bool) -> Iterator[None]:
        self.catalog_store.poll(functions)
        for name in self._tasks.workers:
            running = self.dataflow.graph.queries.get(name)
            if running and running.error != (error := self._error_of(name)):
                was, running.error = running.error, error
                if not (was and error):
                    news = f"has stopped on this server: {error}" if error else "runs again."
                    self._log.report(f"Query {name} {news}")
        try:
            yield
        finally:
            self.commit()

    def commit(self) -> None:
        """Statements and inserted rows went to their topics at once. This saves the rest."""
        # 1. What was skipped is counted, and goes to the processing log's topic.
        source, skips = self.catalog.sources.get(PROCESSING_LOG), self._skips.copy()
        self._skips.clear()
        SkipCounts(self.metadata).add(starmap(self._identified, skips), self.dataflow.clock())
        if source and skips:
            entries = [entry for entry, _ in skips]
            short = [replace(s, record=s.record and s.record[:_LOGGED_CHARACTERS]) for s in entries]
            records = skip_records(source, short, self.dataflow.clock())
            try:
                self.atomically(lambda: self.intake(source.topic).put(source.name, records, None))
            except DataError as error:  # Only the logging failed, so this is just a warning.
                self._remind(f"{PROCESSING_LOG} lacks some entries. {error.cause}")
            self._skips.clear()
        # 2. This server's own metadata goes to its folder.
        with self._database.explained():
            self._state.save()
            self._database.commit()

    def intake(self, topic: str, *, only: str | None = None) -> Dataflow:
        return self._inserts.intake(topic, only)

    def atomically(self, work: Callable[[], object]) -> None:
        self._inserts.send(work)

    def catch_up(self, most_records: int) -> bool:
        return False

    def tick(self, *, is_routine: bool) -> None:
        """Log what the workers have skipped, and clean up. Workers read the clock themselves."""
        for _ in range(len(self._logged)):
            name, tally, skips = self._logged.popleft()
            self._count_for_query(name, skips)
            self._log.tally.update(tally)
            for skip in skips:
                self._log.add(skip)
        self.catalog_store.topics.delete_unused()
        self._tasks.tend(self.catalog_store.follow_topics)
        if not self._is_closing:
            self._lags.measure(self._context.topologies)

    def finish(self) -> None:
        raise UsageError("A topic's input never ends, so its windows cannot all be closed.")

    def reset(self) -> None:
        raise UsageError("Topics cannot be reset.", fix="DROP what is no longer wanted.")

    def open_reader(
        self, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> PushReader:
        query = waiting_for_children(running.query, self.catalog_store.children_of(running.query))
        waiting, dataflow = RunningQuery(running.id, query, running.sink), self.dataflow
        return PushReader(
            self.broker,
            waiting,
            start_ms,
            Dataflow(dataflow.clock, log=log, budget=dataflow.budget),
            self._lags,
        )

    def look_up(self, request: ScanRequest) -> Iterator[Record] | None:
        return self._pulls.look_up(request)

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        return self._pulls.snapshot(requests)

    def stored_count(self, source: Source) -> int:
        """Offsets also count the markers of transactions."""
        places = places_of(source)
        return sum(self.broker.ends(places).values()) - sum(self.broker.starts(places, 0).values())

    def lag(self, running: RunningQuery) -> int | None:
        entry = self.catalog_store.commands.queries.get(running.id)
        return self._lags.of_query(entry.name) if entry else None

    def fault(self) -> str | None:
        return self.catalog_store.commands.fault()

    def disk_usage(self, source: Source) -> None:
        return None

    def usage(self) -> Usage:
        return Usage(self._database.size())

    def state_sizes(self) -> dict[tuple[str, str], int]:
        return {}

    def close(self) -> None:
        self._is_closing = True
        with ExitStack() as stack:
            for part in (self._database, self.catalog_store.commands, self._pulls):
                stack.callback(part.close)
            self._tasks.close()
            try:
                self.catalog_store.topics.delete_unused(at_once=True)
                self.tick(is_routine=False)
                self.commit()
            except KafkaFailure as failure:
                self._remind(f"Topics of ended queries may be left. {failure.cause}")

    def _error_of(self, query_id: str) -> str | None:
        """Return why a query has stopped in any of this server's processes."""
        others = (each.errors.get(query_id) for each in self._processes)
        return self._tasks.workers[query_id].error or next(filter(None, others), None)

    def _count_for_query(self, name: str, skips: list[Skip]) -> None:
        """A query's count has each of its entries, as a worker reports none twice."""
        for query_id, entry in self.catalog_store.commands.queries.items():
            if entry.name == name:
                entries = ((replace(skip, topic=of_query(query_id)), None) for skip in skips)
                SkipCounts(self.metadata).add(entries, self.dataflow.clock())

    def _identified(self, entry: Skip, is_inserted: bool) -> tuple[Skip, RecordId | None]:
        """What a query skips after a repartition counts under no source."""
        if not self.dataflow.graph.on_topic(entry.topic):
            return replace(entry, topic=""), None
        partition, _, offset = entry.position.partition(":")
        has_offset = offset.isdecimal() and not is_inserted
        return entry, (partition, int(offset)) if has_offset else None

    def _follow_catalog(self) -> None:
        names = {*map(of_query, self.catalog_store.commands.queries)}
        names.update(source.topic for source in self.catalog.sources.values())
        for gone in self._counted - names:  # Another server may have dropped it.
            SkipCounts(self.metadata).forget(gone)
        self._counted = names
        self._tasks.match(self.catalog_store.commands.queries, self.catalog_store.topology)
        self._pulls.keep_only(self.catalog.sources)
