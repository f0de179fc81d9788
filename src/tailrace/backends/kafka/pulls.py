"""Pull queries. Each server reads their topics itself, so any gives the whole answer.

A table's rows come from the server's own copy. Under the engine's lock a query only looks a few
keys up in a copy that is current. All else is done in the query's own steps, and holds up nobody.
"""

import os
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from hashlib import sha256
from threading import Lock
from time import monotonic, sleep

from msgspec import msgpack
from msgspec.structs import replace

from tailrace.backends.kafka.table_copies import Ends, TableCopy
from tailrace.backends.kafka.topic_scans import rows_of_keys, topic_records
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.topics import as_it_is, places_of
from tailrace.dataflow.clock import Clock
from tailrace.engine.backend import Batches, Snapshot
from tailrace.engine.tables import copied_rows
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source

_LOOKUP_SECONDS = 0.02  # How long a lookup may wait under the engine's lock.
_WAIT_SECONDS = 0.001
_SMALL_LAG = 20_000
_SEARCHED_PER_COPIED = (
    8  # Searching a message for a key is this many times quicker than copying it.
)


class PullReader:
    """Finds the records for pull queries. It keeps a copy of each table that has been asked for."""

    def __init__(self, broker: Broker, folder: str, clock: Clock, budget: MemoryBudget) -> None:
        self._broker, self._clock, self._budget = broker, clock, budget
        self._folder = os.path.join(folder, "tables")
        self._copies: dict[str, TableCopy] = {}  # By the name of their folder.
        self._lock = Lock()  # For `_copies`.

    def look_up(self, request: ScanRequest) -> Iterator[Record] | None:
        """Return a few rows of a table from its copy, or None if that would take long."""
        _, name, ends = self._locate(request.source)
        copy, deadline = self._copies.get(name), monotonic() + _LOOKUP_SECONDS
        if copy is None or not copy.lock.acquire(timeout=_LOOKUP_SECONDS):
            return None
        try:
            while not copy.closed.is_set() and monotonic() < deadline:
                if not copy.lag(ends):
                    return iter(list(copy.rows.of(request)))
                if not copy.read_on():
                    sleep(_WAIT_SECONDS)
        finally:
            copy.lock.release()
        return None

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        scans: list[Batches] = []
        reading = ExitStack()
        for request in requests:
            source, name, ends = self._locate(request.source)
            batches = (
                topic_records(self._broker, source, self._clock, ends)
                if request.reads_log
                else self._table_rows(replace(request, source=source), name, ends)
            )
            scans.append(reading.enter_context(closing(batches)))
        return Snapshot(scans, reading.close)

    def keep_only(self, sources: Mapping[str, Source]) -> None:
        """Delete the copies of tables that have been dropped or changed."""
        if os.path.isdir(self._folder):
            kept = tuple(_digest(source) for source in sources.values() if source.is_table)
            self._delete(lambda name: not name.startswith(kept))

    def close(self) -> None:
        with self._lock:
            while self._copies:
                self._copies.popitem()[1].close()

    def _locate(self, source: Source) -> tuple[Source, str, Ends]:
        """Return a source as its topic now is, the name of its copy, and its committed ends."""
        source, topic_id = as_it_is(self._broker, source)
        name = f"{_digest(source)}-{topic_id.encode().hex()}"
        return source, name, self._broker.ends(places_of(source), stable=True)

    def _table_rows(
        self, request: ScanRequest, name: str, ends: Ends
    ) -> Generator[list[Record], None, None]:
        rows, moved_at, was_lag = None, monotonic(), None
        while rows is None:
            copy = self._open(request.source, name)
            with copy.lock:
                if copy.closed.is_set():
                    continue
                if not (lag := copy.lag(ends)):
                    rows = copied_rows(copy.rows.node, copy.rows.of(request))
                elif request.keys is not None and self._is_quicker_to_search(lag, ends):
                    rows = rows_of_keys(self._broker, request, self._clock, self._budget, ends)
                has_read = rows is not None or copy.read_on()
            moved_at, was_lag = (moved_at if lag == was_lag else monotonic()), lag
            if not has_read:
                if monotonic() - moved_at > self._broker.timeout_seconds:
                    raise KafkaFailure(f"Topic {request.source.topic} gives no more records.")
                sleep(_WAIT_SECONDS)
            yield []
        try:
            yield from rows
        finally:
            with copy.lock:
                copy.follow()

    def _is_quicker_to_search(self, lag: int, ends: Ends) -> bool:
        return lag > _SMALL_LAG and lag * _SEARCHED_PER_COPIED > sum(ends.values())

    def _open(self, source: Source, name: str) -> TableCopy:
        if name not in self._copies and os.path.isdir(self._folder):
            # The topic has been made again, if the table has a copy under another name.
            self._delete(lambda other: other != name and other.startswith(_digest(source)))
        with self._lock:
            if name not in self._copies or self._copies[name].closed.is_set():
                folder = os.path.join(self._folder, name)
                self._copies[name] = TableCopy(
                    self._broker, source, folder, self._clock, self._budget
                )
            return self._copies[name]

    def _delete(self, is_unwanted: Callable[[str], bool]) -> None:
        with self._lock:
            for name in filter(is_unwanted, os.listdir(self._folder)):
                if copy := self._copies.pop(name, None):
                    copy.close(saves=False)
                shutil.rmtree(os.path.join(self._folder, name), ignore_errors=True)


def _digest(source: Source) -> str:
    """It changes with all that a table's rows depend on."""
    return sha256(msgpack.encode(replace(source, partitions=0))).hexdigest()[:24]
