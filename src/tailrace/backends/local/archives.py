"""The archive of a windowed table: a log that has the rows of its closed windows, each once."""

from collections.abc import Callable, Iterable
from itertools import islice

from msgspec.structs import replace

from tailrace.backends.local.block_logs import MAX_SEGMENT_RECORDS, BlockLog, LogContext
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.flat_records import FlatRecords, FlatSegment
from tailrace.model.positions import Arrival
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import StateStore
from tailrace.plan import analysis

_NO_ARRIVAL = Arrival(0, 0, 0, is_live=False)


def archive_id(log_id: int) -> int:
    return -2 - log_id  # The logs of the steps of time are -1 and -2.


class Archive(BlockLog):
    """Its records are in the order of their windows, and have no position or arrival."""

    def __init__(
        self, log_id: int, node: TopicNode, context: LogContext, store: StateStore
    ) -> None:
        self._node = node
        super().__init__(archive_id(log_id), context, store)

    @property
    def source(self) -> Source:  # type: ignore[override]
        return self._node.source

    def shortest_retention(self) -> tuple[int, int]:
        window = self.source.window
        return (window and window.retention_ms) or FOREVER, FOREVER

    def add(self, records: Iterable[Record]) -> None:
        rows = (replace(record, position=(0,)) for record in records)
        while batch := list(islice(rows, MAX_SEGMENT_RECORDS)):
            self.append(FlatSegment(_NO_ARRIVAL, FlatRecords.of(batch), []), self.age_ms())

    def change_all(self, change: Callable[[Record], Record]) -> None:
        after_id = 0
        for block in self.logs.outlines(self.id):
            segments = self.read([block], after_id).items()
            changed = {n: replace(s, records=list(map(change, s.records))) for n, s in segments}
            self.rewrite([block], changed)
            after_id = block.id

    def drop_before(self, start_ms: int) -> None:
        """Delete the blocks that have only windows which start before a time."""
        for block in self.logs.outlines(self.id):
            if block.last_window is None or block.last_window >= start_ms:
                break
            self.remove([block])


def writes_rows_once(graph: Graph, running: RunningQuery) -> bool:
    """Say whether the log of a query's table will have each of its rows once, for good."""
    assert isinstance(running.sink, TopicNode)
    source, step = running.sink.source, analysis.origin(running.query.root)
    is_kept = source.keep_ms is None and source.retention.bytes is None
    if not (is_kept and step and step.emit_final and step.window and not step.window.revise_ms):
        return False
    # A key that has its own stream time is forgotten at last, and may then repeat its windows.
    while step and not (step.window and step.window.time_per_key):
        step = graph.origin(step.input)
    return step is None
