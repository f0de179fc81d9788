"""Reading logs: for a query that is behind, and for a push query, which always reads them."""

from collections.abc import Sequence
from functools import partial
from weakref import WeakSet

from tailrace.backends.local.catalog import StoredCatalog
from tailrace.backends.local.offsets import Offset, offset_at
from tailrace.dataflow.cursors import RecordCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import RunningQuery, TopicNode
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.backend import Chunk
from tailrace.model.errors import DataError
from tailrace.model.sources import Source
from tailrace.plan.analysis import remembers_tables
from tailrace.plan.steps import scans
from tailrace.state.logs import Block


def replay(
    dataflow: Dataflow, running: RunningQuery, source: Source, block: Block, offset: Offset
) -> None:
    """Give a block to one query, with the clock as it was when the block was written."""
    records, progress = block.read(source)
    if offset.start_ms and block.id <= offset.history_through and not source.is_table:
        records = [record for record in records if record.time_ms >= offset.start_ms]
    with dataflow.turn(cursor := RecordCursor(source, records)) as program:
        dataflow.context.now_ms = block.clock_ms
        take = program.record_taker(source.name, running)
        for record in cursor.records:
            take(record)
        dataflow.log.cursor = None
        for _, consumer in program.leaves(running, source.name):
            for key, before_ms in progress.by_key:
                for key_listener in consumer.key_close_listeners:
                    key_listener(key, before_ms)
            for listener in consumer.close_listeners if progress.before_ms is not None else ():
                listener(progress.before_ms or 0)
    offset.blocks[block.log] = block.id


class LogReader:
    """Reads committed blocks for one push query, which has a dataflow of its own."""

    fetch_bytes = 2**14

    def __init__(
        self, store: StoredCatalog, dataflow: Dataflow, running: RunningQuery, offset: Offset
    ) -> None:
        self.dataflow, self.offset, self.is_closed = dataflow, offset, False
        self._store, self._running = store, running
        sources = (scan.source for scan in scans(running.query.root))
        self._sources = {store.log_of(source.name).id: source for source in sources}
        for source in self._sources.values():
            dataflow.graph.nodes[source.name] = TopicNode(source, dataflow.context)
        dataflow.graph.queries[running.id] = running
        for source in self._sources.values():  # Compiling looks at the engine's graph.
            dataflow.program.record_taker(source.name, running)

    def fetch(self) -> Sequence[Chunk]:
        for log_id, block_id in self.offset.blocks.items():
            if self._store.topics[log_id].cut_through > block_id:
                name = self._sources[log_id].name
                raise DataError(
                    f"The query fell so far behind that {name}'s retention overtook it."
                )
        chunks, size, fetched = list[Chunk](), 0, dict(self.offset.blocks)
        while size < self.fetch_bytes and (block := self._store.logs.next_block(fetched)):
            source, fetched[block.log] = self._sources[block.log], block.id
            process = partial(replay, self.dataflow, self._running, source, block, self.offset)
            chunks.append(Chunk(process, block.id <= self.offset.hidden_through))
            size += len(block.data) + 512
        return chunks

    def is_current(self) -> bool:
        return self._store.logs.next_block(self.offset.blocks) is None

    def lag(self) -> int:
        return _lag(self._store, self.offset)

    def close(self) -> None:
        self.is_closed = True


class LogReaders:
    """The readers that push queries and outputs have open."""

    def __init__(self, store: StoredCatalog, dataflow: Dataflow) -> None:
        self._store, self._dataflow = store, dataflow
        self._open = WeakSet[LogReader]()

    def start(self, running: RunningQuery, start_ms: int | None) -> Offset:
        store, tables = self._store, remembers_tables(running.query)
        offset = offset_at(store.logs, store.logs_read_by(running), start_ms, tables=tables)
        offset.hidden_through = store.last_block if start_ms is None else 0
        return offset

    def open(self, running: RunningQuery, offset: Offset, log: ProcessingLog) -> LogReader:
        own = Dataflow(self._dataflow.clock, log=log, outer=self._dataflow.graph)
        self._open.add(reader := LogReader(self._store, own, running, offset))
        return reader

    def offsets(self) -> list[tuple[Offset, bool]]:
        """Return where each reader is, and whether retention has to wait for it."""
        log, readers = self._dataflow.log, (each for each in self._open if not each.is_closed)
        return [(each.offset, each.dataflow.log is log) for each in readers]

    def lag(self, offset: Offset | None) -> int:
        return _lag(self._store, offset) if offset else 0


def _lag(store: StoredCatalog, offset: Offset) -> int:
    return sum(store.logs.count_after(log, block) for log, block in offset.blocks.items())
