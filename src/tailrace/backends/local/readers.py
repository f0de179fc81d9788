"""Readers of a data folder's logs that have a dataflow of their own: push queries and outputs."""

from collections.abc import Iterator, Sequence
from functools import partial

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.starts import first_offset
from tailrace.dataflow.catch_up import complete_through
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import RunningQuery
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.replay import fetch, own_dataflow, replay
from tailrace.engine.backend import Chunk
from tailrace.model.errors import DataError
from tailrace.model.positions import LAST, ReadOffset
from tailrace.plan.analysis import remembers_tables
from tailrace.state.spilling import Spiller

_RECORDS_PER_FETCH = 1024


class LogReaders:
    """The readers that push queries have open."""

    def __init__(self, store: StoredCatalog, dataflow: Dataflow) -> None:
        self.store, self.dataflow = store, dataflow

    def open(self, running: RunningQuery, start_ms: int | None, log: ProcessingLog) -> "LogReader":
        store, graph, tables = self.store, self.dataflow.graph, remembers_tables(running.query)
        logs = store.topics_read_by(running)
        offset = first_offset(graph, running, logs, store.last_block, start_ms, reads_tables=tables)
        offset.hides_history = start_ms is None
        store.push_offsets[running.id] = offset, log is self.dataflow.log
        return LogReader(self, running, offset, own_dataflow(self.dataflow, running, log))

    def needed(self, name: str, *, by_all: bool) -> int:
        """Return the position after which a log's readers have yet to read it.

        Retention does not wait for the push queries of clients, but compaction does: `by_all`.
        """
        return min((each.positions.get(name, LAST) for each in self._offsets(by_all)), default=LAST)

    def _offsets(self, by_all: bool) -> Iterator[ReadOffset]:
        yield from (each.offset for each in self.dataflow.graph.queries.values() if each.offset)
        yield from (at for at, is_own in self.store.push_offsets.values() if is_own or by_all)


class LogReader:
    """Reads by position, as a persistent query that is behind does, and so gives the same rows."""

    def __init__(
        self, readers: LogReaders, running: RunningQuery, offset: ReadOffset, dataflow: Dataflow
    ) -> None:
        self.dataflow, self._spiller = dataflow, Spiller(dataflow)
        self._store, self._outer = readers.store, readers.dataflow
        self._running, self._offset = running, offset
        self._cut_before = {n: self._store.log_of(n).cut_position for n in running.source_names}

    def fetch(self) -> Sequence[Chunk]:
        if self.is_current():
            return ()
        for name, cut_before in self._cut_before.items():
            if self._store.log_of(name).cut_position > max(
                cut_before, self._offset.positions[name]
            ):
                raise DataError(
                    f"The query fell so far behind that {name}'s retention overtook it."
                )
        limit, readers = (
            complete_through(self._outer.graph, self._running),
            [(self._running, self._offset)],
        )
        fetched = fetch(self._store.log_of, readers, limit, _RECORDS_PER_FETCH)
        return [Chunk(partial(replay, self.dataflow, fetched))] if fetched else ()

    def is_current(self) -> bool:
        log_of = self._store.log_of
        return all(log_of(name).last_position <= at for name, at in self._offset.positions.items())

    def lag(self) -> int:
        return self._store.lag(self._offset)

    def close(self) -> None:
        self._spiller.close()
        self._store.push_offsets.pop(self._running.id, None)
