"""A log in memory, which keeps a source's records only while a query that reads it is behind."""

from collections.abc import Iterator

from msgspec import Struct

from tailrace.dataflow.graph import TopicNode
from tailrace.model.positions import LAST, Marker, Segment
from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.operators.base import Context


class MemorySegment(Struct):
    id: int
    names: list[str]  # Of the columns that the source had at the time.
    segment: Segment

    def read(self, source: Source | None) -> Segment:
        if source is None or self.names == [column.name for column in source.columns]:
            return self.segment
        records = [widened(record, self.names, source) for record in self.segment.records]
        return Segment(self.segment.arrival, records, self.segment.markers)


class MemoryLog:
    def __init__(self, context: Context, ids: Iterator[int], node: TopicNode | None = None) -> None:
        self.pending: list[Record] = []
        self.markers: list[Marker] = []
        self.last_position = 0
        self._context, self._ids, self._node = context, ids, node
        self._blocks: list[MemorySegment] = []

    def seal(self) -> None:
        if self.pending or self.markers:
            self.add(Segment(self._context.arrival, self.pending.copy(), self.markers.copy()))
            self.pending.clear()
            self.markers.clear()

    def add(self, segment: Segment) -> None:
        names = [column.name for column in self._node.source.columns] if self._node else []
        self._blocks.append(MemorySegment(next(self._ids), names, segment))
        self.last_position = max(self.last_position, segment.last)

    def bound(self, after: int, most_records: int) -> int:
        return LAST  # Nothing is committed, so there is no reason to read in steps.

    def between(self, after: int, through: int) -> list[MemorySegment]:
        return [b for b in self._blocks if b.segment.last > after and b.segment.first <= through]

    def count_after(self, position: int) -> int:
        return sum(len(block.segment.records) for block in self.between(position, LAST))

    def clear(self) -> None:
        self._blocks.clear()
