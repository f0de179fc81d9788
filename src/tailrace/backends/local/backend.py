"""The backend of a data folder. Catalog, logs, state and offsets are committed together.

If a transaction fails for any reason but wrong SQL, it is rolled back, and everything in memory is
read again from the last commit. So the two never disagree.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.closed_windows import ClosedWindows
from tailrace.backends.local.commit_group import LocalCommitGroup
from tailrace.backends.local.isolation import Isolation
from tailrace.backends.local.output_offsets import StoredOutputOffsets
from tailrace.backends.local.readers import LogReaders
from tailrace.backends.local.retention import apply_retention
from tailrace.backends.local.snapshots import take_snapshot
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import PROCESSING_LOG, ProcessingLog, skip_records
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.skip_counts import RecordId, SkipCounts
from tailrace.engine.backend import DiskUsage, Metadata, Snapshot, TopicReader, Usage
from tailrace.engine.clock import clock_of
from tailrace.engine.tables import stored_records
from tailrace.functions.registry import Functions
from tailrace.model.cycles import cycles_uncollected
from tailrace.model.errors import SqlError, StorageError, UsageError
from tailrace.model.memory import MemoryBudget
from tailrace.model.positions import FINISHES, TICKS, Segment
from tailrace.model.records import Record, Skip
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.operators.state_store import StateStore
from tailrace.plan.catalog import Catalog
from tailrace.state.database import Database

_RETENTION_EVERY_MS = 1000
_TICKS_WAIT_SECONDS = 10  # What they have closed, and nobody has seen, would be closed again.
_MAX_LOOKUP_READS = 256  # Keys times windows. A query that needs more gets a snapshot.
_MAX_LOOKUP_BLOCKS = 8  # Likewise, keys times blocks of closed windows.
_FEWEST_TO_MERGE_AT_CLOSE = 1024
_MOST_TO_PACK_AT_CLOSE = 16_384
_SPARE_BYTES = 2**20  # A file may have this much free space, which it will soon use again.


class LocalBackend:
    """Keeps everything in the SQLite file of a data folder, which one process has to itself."""

    is_durable, is_shared = True, False
    cluster = schemas = None

    def __init__(
        self,
        folder: str,
        clock: Callable[[], int] | None = None,
        budget: MemoryBudget | None = None,
    ) -> None:
        self.dataflow, self.catalog = Dataflow(clock_of(clock), budget=budget), Catalog()
        self.dataflow.on_step = self._keep_step
        self.database = Database(folder)
        self.catalog_store = store = StoredCatalog(self.database, self.dataflow, self.catalog)
        self._readers = LogReaders(store, self.dataflow)
        self.output_offsets = StoredOutputOffsets(store, self.dataflow)
        self._isolation = Isolation(store, self.dataflow, self._attempt, self.commit)
        self.commit_group = LocalCommitGroup(self._commit_group, self.fault)
        self._positions = 0  # The sum of the logs' last positions, at the latest save.
        self._functions = Functions()  # Those that stored queries are planned with.
        self._is_loaded = self._is_routine = self._may_have_space = False
        self._fault: str | None = None  # It lasts until a write has succeeded.
        # These are on their way to the processing log's stream.
        self._skips: list[tuple[Skip, RecordId | None]] = []
        self._last_block = 0  # The last one that has been committed.
        self._retained_ms = -_RETENTION_EVERY_MS

    @property
    def metadata(self) -> Metadata:
        return self.catalog_store.metadata

    @property
    def folder(self) -> str:
        return self.database.folder

    @property
    def alert_store(self) -> StateStore:
        return self.catalog_store.alert_store

    @property
    def is_settled(self) -> bool:
        is_uncommitted = self.commit_group.is_open or self.database.sql.in_transaction
        return self._is_loaded and not is_uncommitted

    @contextmanager
    def transaction(self, functions: Functions, *, removes: bool) -> Iterator[None]:
        self._functions = functions
        try:
            with self.database.explained():
                if not self._is_loaded:
                    self._load(allows_unplanned=removes)
                try:
                    yield
                except (SqlError, UsageError):  # The statements before the wrong one stay in force.
                    self.commit()
                    raise
                self.commit()
                if removes:
                    self.database.give_back_space()
        except BaseException as error:
            self._fault = str(error) if isinstance(error, StorageError) else self._fault
            if not isinstance(error, SqlError | UsageError) or self.database.sql.in_transaction:
                self._roll_back()
            raise
        finally:
            self._is_loaded &= not self.catalog_store.has_unplanned

    def commit(self) -> None:
        # 1. What was skipped is counted, and joins the processing log's stream.
        self._write_skips()
        # 2. Blocks that are past their retention are deleted, and tables' logs are compacted.
        now_ms = self.dataflow.clock.monotonic_ms()
        if abs(now_ms - self._retained_ms) >= _RETENTION_EVERY_MS:
            self._retained_ms, self._may_have_space = now_ms, True
            self.catalog_store.logs.release()
            apply_retention(self.catalog_store, self._readers, self._last_block)
            if self.database.sql.in_transaction:
                self.catalog_store.touch_all()
        # 3. The state, the offsets and the catalog are written, as far as they have changed.
        if self.commit_group.is_open:
            self._save_in_group()
        else:
            self.catalog_store.save()
        # 4. All of that, and the blocks that each turn has added, becomes durable at once.
        if self.database.sql.in_transaction and not self.commit_group.is_open:
            last_block = self.catalog_store.last_block
            self.database.commit()
            self._last_block, self._fault = last_block, None
        # 5. The file shrinks by the space that has been freed.
        if self._may_have_space and not self.database.sql.in_transaction:
            self._may_have_space = False
            self.database.give_back_space(_SPARE_BYTES)

    def intake(self, topic: str, *, only: str | None = None) -> Dataflow:
        return self.dataflow

    def atomically(self, work: Callable[[], object]) -> None:
        self._isolation.take_in(work)

    def catch_up(self, most_records: int) -> bool:
        return not self.catalog_store.has_unplanned and self._isolation.catch_up(most_records)

    def tick(self, *, is_routine: bool) -> None:
        self._is_routine = is_routine
        if is_routine:
            self.commit_group.open(_TICKS_WAIT_SECONDS)
        self._isolation.take_in(self.dataflow.tick)

    def finish(self) -> None:
        self._is_routine = False
        self._isolation.take_in(self.dataflow.finish)

    def reset(self) -> None:
        raise UsageError("A data folder cannot be reset.", fix="DROP what is no longer wanted.")

    def open_reader(
        self, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> TopicReader:
        self.commit()  # The reader outlives a rollback, so its offset must not be undone by one.
        return self._readers.open(running, start_ms, log)

    def look_up(self, request: ScanRequest) -> Iterator[Record] | None:
        node = self.dataflow.graph.nodes[request.source.name]
        table, keys = node.table, max(len(request.keys or ()), 1)
        if node.source.window and table:
            most_windows = _MAX_LOOKUP_READS // keys
            if list(islice(table.maps(request.windows), most_windows, most_windows + 1)):
                return None
        if not isinstance(table, ClosedWindows):
            return stored_records(node, request.keys, request.windows)
        is_quick = keys * table.count_blocks(request.windows) <= _MAX_LOOKUP_BLOCKS
        return chain.from_iterable(table.scan(request)) if is_quick else None

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        self.commit()
        return take_snapshot(self.database.folder, self.catalog_store, self.dataflow, requests)

    def stored_count(self, source: Source) -> int:
        return self.catalog_store.log_of(source.name).count

    def lag(self, running: RunningQuery) -> int:
        return self.catalog_store.lag(running.offset) if running.offset else 0

    def fault(self) -> str | None:
        return self._fault

    def usage(self) -> Usage:
        logs = (log for log in self.catalog_store.topics.values() if log.node)
        return Usage(self.database.size(), {log.source.name: (log.count, log.size) for log in logs})

    def disk_usage(self, source: Source) -> DiskUsage:
        return self.catalog_store.disk_usage(source.name)

    def state_sizes(self) -> dict[tuple[str, str], int]:
        return self.catalog_store.state_sizes()

    def close(self) -> None:
        self.commit_group.close()
        with closing(self.database), closing(self.catalog_store.state):
            if self._is_loaded and self.database.sql.total_changes:
                self._is_loaded = False
                self._shrink()

    def _shrink(self) -> None:
        """All is committed. This only makes the file smaller, so a full disk may well refuse it."""
        with suppress(StorageError), self.database.explained():
            self.catalog_store.merge_tails(_FEWEST_TO_MERGE_AT_CLOSE)
            self.catalog_store.save()
            self.catalog_store.entries.end_short_journals()
            self.catalog_store.entries.pack(_MOST_TO_PACK_AT_CLOSE, only_idle=False)
            self.database.commit()
            self.database.give_back_space()

    def _save_in_group(self) -> None:
        """State waits for the group's commit, so that a busy key is written only once.

        A tick that has added nothing to a log is not saved, as a later one makes up for it.
        """
        positions = sum(log.last_position for log in self.catalog_store.topics.values())
        if positions != self._positions:
            self._positions = positions
            for steps in self.catalog_store.steps.values():
                steps.write()
        if self.database.sql.in_transaction:
            self.commit_group.note_entries()

    def _commit_group(self) -> None:
        try:
            with self.database.explained():
                self.commit()
        except Exception as error:  # A source puts its records again, and meets the error itself.
            self._fault = str(error) if isinstance(error, StorageError) else self._fault
            self._roll_back()

    def _attempt(self, work: Callable[[], object]) -> Exception | None:
        """Do and commit some work, or undo it and return the error. A failing disk raises."""
        committed = False
        try:
            with self.dataflow.log.deferred(), self.database.explained(), cycles_uncollected():
                work()
                self.commit()
                committed = True
        except Exception as error:
            if committed or isinstance(error, StorageError):
                raise
            self._roll_back()
            self._load()
            return error
        return None

    def _load(self, *, allows_unplanned: bool = False) -> None:
        self.catalog_store.load(self._functions, allows_unplanned=allows_unplanned)
        self._last_block = self.catalog_store.last_block
        self._write_skips()
        self._is_loaded = True

    def _roll_back(self) -> None:
        self._is_loaded = False
        self.commit_group.abandon()
        self._skips.clear()
        with self.database.explained():
            self.database.sql.rollback()

    def _write_skips(self) -> None:
        dataflow, source = self.dataflow, self.catalog.sources.get(PROCESSING_LOG)
        dataflow.log.to_stream = self._note_skip if source else None
        if source and self._skips:
            entries, now_ms = [entry for entry, _ in self._skips], dataflow.clock()
            SkipCounts(self.metadata).add(self._skips, now_ms)
            dataflow.put(PROCESSING_LOG, skip_records(source, entries, now_ms), None)
        # What the stream's own readers skip is not written to it, or there would be no end.
        self._skips.clear()

    def _note_skip(self, entry: Skip) -> None:
        """If several queries say the same of a record, the stream has it once."""
        position = self.dataflow.log.position
        if position is None:
            self._skips.append((entry, None))
        elif [noted := (entry, ("", position))] != self._skips[-1:]:
            self._skips.append(noted)

    def _keep_step(self, segment: Segment) -> None:
        name = TICKS if segment.markers[0].kind == "tick" else FINISHES
        self.catalog_store.steps[name].add(segment, may_replace=self._is_routine)
