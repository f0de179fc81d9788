"""Readers of a data folder's logs that have a dataflow of their own: push queries and outputs."""

from collections.abc import Sequence
from functools import partial

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.starts import first_offset
from tailrace.dataflow.catch_up import complete_through
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.replay import fetch, is_read, own_dataflow, replay
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Chunk
from tailrace.model.errors import DataError
from tailrace.model.positions import LAST, ReadOffset
from tailrace.plan.analysis import remembers_tables
from tailrace.state.spilling import Spiller

_RECORDS_PER_FETCH = 1024
# How long compaction waits for the push query of a client, from when that last had read everything.
PUSH_PATIENCE_MS = 600_000


class LogReaders:
    """The readers that push queries have open."""

    def __init__(self, store: StoredCatalog, dataflow: Dataflow) -> None:
        self.store, self.dataflow = store, dataflow
        self.open_readers: set[LogReader] = set()

    def open(self, running: RunningQuery, start_ms: int | None, log: ProcessingLog) -> "LogReader":
        store, graph, tables = self.store, self.dataflow.graph, remembers_tables(running.query)
        logs = store.topics_read_by(running)
        offset = first_offset(graph, running, logs, store.last_block, start_ms, reads_tables=tables)
        offset.hides_history = start_ms is None
        store.push_offsets[running.id] = offset
        reader = LogReader(self, running, offset, own_dataflow(self.dataflow, running, log))
        self.open_readers.add(reader)
        return reader

    def needed(self, *, by_clients: bool) -> dict[str, int]:
        """Return, for each log that has readers, the position after which they have yet to read it.

        Retention does not wait for the push queries of clients. Compaction does, for a time.
        """
        offsets = [each.offset for each in self.dataflow.graph.queries.values() if each.offset]
        offsets += (each.offset for each in self.open_readers if each.holds(by_clients=by_clients))
        needed: dict[str, int] = {}
        for name, position in (each for offset in offsets for each in offset.positions.items()):
            needed[name] = min(position, needed.get(name, LAST))
        return needed


class LogReader:
    """Reads by position, as a persistent query that is behind does, and so gives the same rows."""

    def __init__(
        self, readers: LogReaders, running: RunningQuery, offset: ReadOffset, dataflow: Dataflow
    ) -> None:
        self.dataflow, self._spiller = dataflow, Spiller(dataflow)
        self._store, self._outer = readers.store, readers.dataflow
        self._running, self.offset, self._open_readers = running, offset, readers.open_readers
        self._current_ms = self._outer.clock.monotonic_ms()  # When it last had read everything.
        logs = self._store.topics_read_by(running)
        self._compacted_before = {name: log.compacted_through for name, log in logs.items()}
        self._cut_before = {n: self._store.log_of(n).cut_position for n in running.source_names}

    def holds(self, *, by_clients: bool) -> bool:
        """Say whether the logs are to keep what it has yet to read."""
        sink, now_ms = self._running.sink, self._outer.clock.monotonic_ms()
        if isinstance(sink, Collector) and sink.remaining == 0:  # It has reached its LIMIT.
            return False
        if self.dataflow.log is self._outer.log:  # The engine itself gives it its records.
            return True
        if by_clients and self.is_current():
            self._current_ms = now_ms
        return by_clients and now_ms - self._current_ms < PUSH_PATIENCE_MS

    def fetch(self) -> Sequence[Chunk]:
        if self.is_current():
            self._current_ms = self._outer.clock.monotonic_ms()
            return ()
        for name, log in self._store.topics_read_by(self._running).items():
            if log.compacted_through > max(
                self._compacted_before[name], self.offset.positions[name]
            ):
                raise DataError(
                    f"The query was behind for over {PUSH_PATIENCE_MS // 60_000} minutes, and "
                    f"compaction has removed updates of {name} that it had not read.",
                    fix="Read the rows as they come, and start the query again.",
                )
        for name, cut_before in self._cut_before.items():
            if self._store.log_of(name).cut_position > max(cut_before, self.offset.positions[name]):
                raise DataError(
                    f"The query fell so far behind that {name}'s retention overtook it."
                )
        limit, readers = (
            complete_through(self._outer.graph, self._running),
            [(self._running, self.offset)],
        )
        fetched = fetch(self._store.log_of, readers, limit, _RECORDS_PER_FETCH)
        return [Chunk(partial(replay, self.dataflow, fetched))] if fetched else ()

    def is_current(self) -> bool:
        return is_read(self._store.log_of, self.offset)

    def lag(self) -> int:
        return self._store.lag(self.offset)

    def close(self) -> None:
        self._spiller.close()
        self._open_readers.discard(self)
        self._store.push_offsets.pop(self._running.id, None)
