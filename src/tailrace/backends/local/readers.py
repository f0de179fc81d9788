"""Reading logs: for a query that is behind, and for a push query, which always reads them.

A push query has a dataflow of its own and reads only committed blocks, at its own pace. So a slow
client costs no memory and holds nothing up, and no row leaves before it is safe.
"""

from collections.abc import Iterator, Mapping
from operator import length_hint
from typing import Any

from msgspec import Struct, json

from tailrace.backends.local.topics import TopicLog
from tailrace.dataflow.dataflow import Clock, Dataflow
from tailrace.dataflow.graph import Collector, Graph, RunningQuery, TopicNode
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.model.errors import DataError
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.steps import Query
from tailrace.state.logs import Block, Logs


class Position(Struct):
    blocks: dict[int, int]  # For each log, the last block that was read.
    start_ms: int = 0  # A stream's records before this time are passed over in its history.
    hidden_through: int = 0  # Up to this block, rows only build up state.
    history_through: int = 0  # The last block that there was when the reader began.


def position_at(
    logs: Logs, topics: list[TopicLog], start_ms: int | None, *, tables: bool
) -> Position:
    """Return where a new reader starts: at a time, or at the end; with `tables`, those whole."""
    blocks, last = {}, logs.last_id()
    for log in topics:
        if log.source.is_table and (tables or start_ms is not None):
            blocks[log.id] = log.cut_through
        else:
            blocks[log.id] = last if start_ms is None else logs.position_before(log.id, start_ms)
    return Position(blocks, start_ms or 0, history_through=last)


class RecordCursor:
    def __init__(self, source: Source, records: list[Record]) -> None:
        self._source, self._records = source, records
        self.records: Iterator[Record] = iter(records)

    def where(self) -> tuple[str, str, Any]:
        return self._source.topic, str(self._record.partition), self._record.offset

    def origin(self) -> tuple[int, str | None]:
        names = (column.name for column in self._source.columns)
        text = json.encode(dict(zip(names, self._record.values, strict=True)))
        return self._record.offset, text.decode()

    @property
    def _record(self) -> Record:
        return self._records[len(self._records) - length_hint(self.records) - 1]


def replay(
    dataflow: Dataflow, running: RunningQuery, source: Source, block: Block, position: Position
) -> None:
    """Give a block to one query, with the clock as it was when the block was written."""
    records, progress = block.read(source)
    if position.start_ms and block.id <= position.history_through and not source.is_table:
        records = [record for record in records if record.time_ms >= position.start_ms]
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
    position.blocks[block.log] = block.id


class Follower:
    """A push query. Only making it, and `fetch`, need the engine's lock."""

    def __init__(
        self,
        running: RunningQuery,
        sources: Mapping[int, Source],
        position: Position,
        outer: Graph,
        clock: Clock,
        log: ProcessingLog | None,
    ) -> None:
        assert isinstance(running.sink, Collector)
        self.running = running
        self.collector = running.sink
        self.position = position
        self.is_stopped = False  # By TERMINATE, by DROP of a source, or as the engine has closed.
        self.dataflow = Dataflow(clock, log=log, outer=outer)
        self._sources = sources
        for source in sources.values():
            self.dataflow.graph.nodes[source.name] = TopicNode(source, self.dataflow.context)
        self.dataflow.graph.queries[running.id] = running
        self.has_idle_timeout = self.dataflow.graph.has_idle_timeout()
        for source in sources.values():
            self.dataflow.program.record_taker(source.name, running)

    @property
    def query(self) -> Query:
        return self.running.query

    @property
    def is_done(self) -> bool:
        return self.is_stopped or self.collector.remaining == 0

    def fetch(self, logs: Logs, topics: Mapping[int, TopicLog]) -> Block | None:
        """Return the next block, or None if there is none yet."""
        if self.is_done:
            return None
        for log_id, block_id in self.position.blocks.items():
            if topics[log_id].cut_through > block_id:
                name = self._sources[log_id].name
                raise DataError(
                    f"The query fell so far behind that {name}'s retention overtook it."
                )
        return logs.next_block(self.position.blocks)

    def take(self, block: Block) -> None:
        """Run the query over a block. Its rows go to the collector."""
        limit, is_hidden = self.collector.remaining, block.id <= self.position.hidden_through
        if is_hidden:
            self.collector.remaining = 0
        replay(self.dataflow, self.running, self._sources[block.log], block, self.position)
        if is_hidden:
            self.collector.remaining = limit
