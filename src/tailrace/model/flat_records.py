"""Records as one flat list of their fields, which is how they go to a log on disk.

Each record adds its values, and then the seven fields that are numbered below. That makes no object
for a record, and a column is a slice of the list.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from tailrace.model.positions import Arrival, Marker, Segment
from tailrace.model.records import Position, Record

# Places are counted from the end of a record. START and END are the bounds of its window, or None.
TIME, START, END, DELETED, PARTITION, OFFSET, POSITION = range(-7, 0)
OWN_FIELDS = 7

_NO_WINDOW = None, None


class FlatRecords(Struct):
    """Iterating over it makes `Record`s."""

    width: int  # The number of values of each record, and OWN_FIELDS.
    fields: list[Any]

    @classmethod
    def of(cls, records: Sequence[Record]) -> "FlatRecords":
        """Flatten records that all have the same number of values."""
        fields: list[Any] = []
        for each in records:
            start_ms, end_ms = each.window or _NO_WINDOW
            fields += each.values
            fields += each.time_ms, start_ms, end_ms, each.deleted
            fields += each.partition, each.offset, each.position
        return cls(len(fields) // len(records) if records else OWN_FIELDS, fields)

    def __len__(self) -> int:
        return len(self.fields) // self.width

    def __getitem__(self, part: slice) -> "FlatRecords":
        start, stop, _ = part.indices(len(self))
        return FlatRecords(self.width, self.fields[start * self.width : stop * self.width])

    def __iter__(self) -> Iterator[Record]:
        fields, width = self.fields, self.width
        for start in range(0, len(fields), width):
            *values, time_ms, start_ms, end_ms, deleted, partition, offset, position = fields[
                start : start + width
            ]
            window = None if start_ms is None else (start_ms, end_ms)
            yield Record(values, time_ms, window, deleted, partition, offset, position)

    def column(self, place: int) -> list[Any]:
        return self.fields[place % self.width :: self.width]


class FlatSegment(Struct):
    """A `Segment` whose records are flat."""

    arrival: Arrival
    records: FlatRecords
    markers: list[Marker]

    @classmethod
    def of(cls, segment: Segment) -> "FlatSegment":
        return cls(segment.arrival, FlatRecords.of(segment.records), segment.markers)

    @property
    def start(self) -> Position:
        return min(self._edge(0, self.records.width - 1))

    @property
    def end(self) -> Position:
        return max(self._edge(-1, POSITION))

    def _edge(self, marker: int, field: int) -> Iterator[Position]:
        if self.markers:
            yield self.markers[marker].position
        if self.records.fields:
            yield self.records.fields[field]
