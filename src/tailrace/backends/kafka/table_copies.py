"""A server's copy of a table, for pull queries. It is a state store in the server's folder.

A copy is stored together with the offsets that it has reached, so a restart reads only what is new.
While pull queries keep coming, a thread keeps it up to date.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event, RLock, Thread
from time import monotonic, time

from msgspec.structs import replace

from tailrace.backends.kafka.changelogs import TRUSTED_SECONDS
from tailrace.backends.kafka.nodes import open_node
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.records import put_records
from tailrace.connectors.kafka.tails import Part, Tail
from tailrace.connectors.kafka.topics import places_of
from tailrace.dataflow.clock import Clock
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.topic_nodes import StoreFactory
from tailrace.engine.tables import keep_table, stored_records
from tailrace.model.errors import TailraceError
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.operators.per_key import KEY_TIMEOUT_MS
from tailrace.state.backend import StateBackend
from tailrace.state.database import Database

_CACHE_BYTES = 8 * 2**20
_FOLLOW_SECONDS = 600  # After the last pull query.
_REST_SECONDS = 0.05
_SAVE_SECONDS = 2.0

Ends = Mapping[Place, int]  # For each partition, the offset before which a query reads.


class TableRows:
    """The current rows of a table, made from its records."""

    def __init__(self, dataflow: Dataflow, source: Source, stores: StoreFactory | None) -> None:
        self._dataflow, self._source = dataflow, source
        self.node = open_node(dataflow, replace(source, deduplication=None), stores)
        keep_table(self.node, bounded=True)

    def put(self, records: list[Record]) -> None:
        put_records(self._dataflow, self._source, records)
        table = self.node.table
        assert table is not None
        table.writable.store.note_set(len(records))
        if (window := self._source.window) and records:
            newest_ms = max(record.window[0] for record in records if record.window)
            open_ms = grace_ms(window, final=False, bounded=False)
            open_ms += KEY_TIMEOUT_MS * window.time_per_key
            table.forget(min(newest_ms, self._dataflow.clock()) - open_ms - window.size_ms)

    def of(self, request: ScanRequest) -> Iterator[Record]:
        return stored_records(self.node, request.keys, request.windows)


class TableCopy:
    """Use it while holding its `lock`, and only if it is not closed."""

    def __init__(
        self, broker: Broker, source: Source, folder: str, clock: Clock, budget: MemoryBudget
    ) -> None:
        self.lock, self.closed = RLock(), Event()
        self.used_at = monotonic()
        self.offsets: list[int] = []  # The next of each partition, as saved. A stored name.
        self.saved_seconds = 0.0  # When that was, by the wall clock. A stored name.
        self._source, self._follower = source, Thread(target=self._follow, daemon=True)
        self._budget = MemoryBudget(budget.limit_bytes, min(budget.state_bytes, _CACHE_BYTES))
        with ExitStack() as self._open:
            self._connect(folder)
            if self.offsets and time() - self.saved_seconds > TRUSTED_SECONDS:
                self._open.close()
                shutil.rmtree(folder)
                self.offsets = []
                self._connect(folder)
            dataflow = Dataflow(clock, budget=self._budget)
            self.rows = TableRows(dataflow, source, partial(self._state.store, "source"))
            starts = dict(zip(places_of(source), self.offsets, strict=False))
            self._part = Part(
                broker, dataflow, source, dict.fromkeys(places_of(source), 0) | starts
            )
            self._tail = Tail([self._part])
            self._open.callback(self._tail.close)
            self._open = self._open.pop_all()
        self._saved_at = monotonic()

    def lag(self, ends: Ends) -> int:
        """Return how many offsets it has yet to read. It also takes note of added partitions."""
        self.used_at = monotonic()
        self._part.grow(len(ends))
        reached = self._part.reached()
        return sum(max(end - reached[place], 0) for place, end in ends.items())

    def read_on(self) -> bool:
        """Take in what has arrived, and say whether there was any. A failure closes the copy."""
        try:
            with self._database.explained():
                for _, records in (runs := self._tail.take()):
                    self.rows.put(records)
                if monotonic() - self._saved_at > _SAVE_SECONDS:
                    self._save()
        except BaseException:
            self.close(saves=False)
            raise
        return bool(runs)

    def follow(self) -> None:
        if self._follower.ident is None:
            self._follower.start()

    def close(self, *, saves: bool = True) -> None:
        with self.lock:
            if not self.closed.is_set():
                self.closed.set()
                with self._open, suppress(TailraceError), self._database.explained():
                    if saves:
                        self._save()

    def _connect(self, folder: str) -> None:
        self._database = Database(folder)
        self._open.callback(self._database.close)
        with self._database.explained():
            self._database.sql.execute("PRAGMA synchronous = NORMAL")
            self._state = StateBackend(self._database, self._budget)
            self._open.callback(self._state.close)
            self._state.store("copy", "copy").keep("progress", self, "offsets", "saved_seconds")

    def _save(self) -> None:
        offsets, self._saved_at = list(self._part.reached().values()), monotonic()
        if offsets != self.offsets or time() - self.saved_seconds > _FOLLOW_SECONDS:
            self.offsets, self.saved_seconds = offsets, time()
            self._state.save()
            self._database.commit()

    def _follow(self) -> None:
        has_read = True
        with suppress(TailraceError):  # The next pull query meets it too, and tells its client.
            # Even while it is behind, it leaves the lock to pull queries for a moment.
            while not self.closed.wait(0.001 if has_read else _REST_SECONDS):
                with self.lock:
                    has_read = not self.closed.is_set() and self.read_on()
                    if not has_read and monotonic() - self.used_at > _FOLLOW_SECONDS:
                        self.close()
