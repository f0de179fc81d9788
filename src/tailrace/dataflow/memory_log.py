"""A log with no data folder. It keeps a source's records only while a query is behind in it."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.positions import LAST, Arrival, LogEnd, Marker, Segment
from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.operators.base import Context
from tailrace.operators.state_store import Map, Serde, StateStore


class MemorySegment(Struct):
    id: int
    names: list[str]  # Of the columns that the source had at the time.
    segment: Segment
    run: int = 0

    def read(self, source: Source | None) -> Segment:
        if source is None or self.names == [column.name for column in source.columns]:
            return self.segment
        records = [widened(record, self.names, source) for record in self.segment.records]
        return Segment(self.segment.arrival, records, self.segment.markers)


def _pack(segment: Segment) -> list[Any]:
    records, markers = (list(map(astuple, each)) for each in (segment.records, segment.markers))
    return [astuple(segment.arrival), records, markers]


def _unpack(key: Any, data: list[Any]) -> Segment:
    arrival, records, markers = data
    return Segment(Arrival(*arrival), [*starmap(Record, records)], [*starmap(Marker, markers)])


class _Block(Struct):
    """What is known of a segment without reading it."""

    id: int
    run: int
    names: list[str]
    first: int
    last: int
    count: int
    segments: Map

    def read(self, source: Source | None) -> Segment:
        return MemorySegment(self.id, self.names, self.segments[self.id]).read(source)


class MemoryLog(LogEnd):
    """Its segments are in a scratch map, so they leave memory when the budget is used up."""

    def __init__(
        self, context: Context, ids: Iterator[int], store: StateStore, node: TopicNode | None
    ) -> None:
        self.pending: list[Record] = []
        self.markers: list[Marker] = []
        self._context, self._ids, self._store, self._node = context, ids, store, node
        self._blocks: list[_Block] = []
        self._segments = store.scratch(in_place=False, serde=Serde(_pack, _unpack))

    def seal(self) -> None:
        if self.pending or self.markers:
            self.add(Segment(self._context.arrival, self.pending.copy(), self.markers.copy()))
            self.pending.clear()
            self.markers.clear()

    def add(self, segment: Segment) -> None:
        names = [column.name for column in self._node.source.columns] if self._node else []
        if self._blocks and self._blocks[-1].names == names:
            names = self._blocks[-1].names
        block_id, count, first = next(self._ids), len(segment.records), segment.first
        run = block_id if segment.start < self.end else 0
        self._blocks.append(
            _Block(block_id, run, names, first, segment.last, count, self._segments)
        )
        self._segments[block_id] = segment
        self._store.note_set(count)
        self.extend_to(segment.end)

    def bound(self, after: int, most_records: int) -> int:
        return LAST  # Nothing is committed, so there is no reason to read in steps.

    def between(self, after: int, through: int) -> list[_Block]:
        blocks = (each for each in self._blocks if each.last > after and each.first <= through)
        return sorted(blocks, key=lambda each: each.run)

    def count_after(self, position: int) -> int:
        return sum(each.count for each in self._blocks if each.last > position)

    def clear(self) -> None:
        self._blocks.clear()
        self._segments.clear()

    def close(self) -> None:
        self._store.drop(self._segments)
