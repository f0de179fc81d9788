"""A block of columns: many segments of one log, with everything that each of them held.

Its records are grouped by their first key column, and the groups are sorted and cut into *pages*.
So one key's records are next to each other, where they compress best, and a lookup reads only one
page. The data has these sections, each a list of encoded columns:

| 0     | For each segment: its id, first and last position, counts and arrival.  |
| 1     | For each marker: its kind, time and key, and then its position.         |
| 2     | For each record: its partition and offset, and then its position.       |
| 3     | For each record: the number of its key, which gives back the log's order. |
| 4 on  | The pages. See `pages`.                                                 |

The header has the names of the columns, the range of keys in each page, and where sections end.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, count, groupby, islice, repeat
from sqlite3 import Blob
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from tailrace.model.flat_records import FlatRecords
from tailrace.model.positions import Arrival, Marker, Segment
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.state.blocks.columns import CONSTANT, Encoded, decode, decode_from
from tailrace.state.blocks.compression import ColumnEncoder
from tailrace.state.blocks.pages import (
    FIRST_VALUE,
    Layout,
    Page,
    column_names,
    encode_pages,
    joined,
    picked,
    records_of,
)
from tailrace.state.blocks.plain import PlainSegment, plain_columns, position_columns, positions_of
from tailrace.state.blocks.rows import serializer
from tailrace.state.values import pack, unpack

_SEGMENTS, _MARKERS, _NUMBERS, _ORDER, _FIRST_PAGE = range(5)


class MergedSegment(Struct):
    """One segment of a block of columns. Reading it decodes the block, once for all of them."""

    id: int
    first: int
    last: int
    count: int
    block: "ColumnBlock"
    place: int

    @property
    def run(self) -> int:
        return self.block.run

    @property
    def raw_size(self) -> int:
        return self.block.raw_size // len(self.block.segments)

    def read(self, source: Source | None) -> Segment:
        return self.block.read(source)[self.place]

    read_to_merge = read


class ColumnBlock:
    """With an open `Blob` as its data, only the sections that are used are read from the file."""

    def __init__(self, run: int, raw_size: int, header: bytes, data: bytes | Blob) -> None:
        self.run, self.raw_size, self._data = run, raw_size, data
        names, key_place, key_ranges, self._ends = unpack(header)
        self.layout = Layout(names, key_place, key_ranges)
        self._decoded: tuple[list[str], list[Segment]] | None = None

    @cached_property
    def directory(self) -> list[Sequence[Any]]:
        """The ids, first positions, last positions and numbers of records of its segments."""
        columns = self._section(_SEGMENTS)
        return [decode_from(columns, place) for place in range(4)]

    @property
    def segments(self) -> Sequence[int]:
        return self.directory[0]

    def segments_from(self, start: int) -> Iterator[MergedSegment]:
        columns = (islice(column, start, None) for column in self.directory)
        return map(MergedSegment, *columns, repeat(self), count(start))

    def read(self, source: Source | None) -> list[Segment]:
        decoded, names = self._decoded, column_names(source)
        if decoded is None or decoded[0] != names:
            decoded = self._decoded = names, self._decode(source)
        return decoded[1]

    def page(self, number: int) -> Page:
        return Page(self.layout, self._section(_FIRST_PAGE + number))

    def pages(self) -> list[Page]:
        return [self.page(number) for number in range(len(self._ends) - 1 - _FIRST_PAGE)]

    def order(self, pages: Sequence[Page]) -> Sequence[int]:
        """Return, for each record in the order of the log, its index in the pages taken as one."""
        lengths = [length for page in pages for length in page.group_lengths]
        if len(lengths) <= 1:
            return range(sum(lengths))
        next_indexes = list(map(count, accumulate(lengths, initial=0)))
        return list(map(next, map(next_indexes.__getitem__, decode(self._section(_ORDER)))))

    def numbers(self) -> tuple[Sequence[int], Sequence[int]]:
        """Return the partitions and the offsets of its records, in the order of the log."""
        columns = self._section(_NUMBERS)
        return decode_from(columns, 0), decode_from(columns, 1)

    def _decode(self, source: Source | None) -> list[Segment]:
        records: list[Record] = []
        if source and (pages := self.pages()):
            fields = joined([page.columns(source) for page in pages])
            numbers = *self.numbers(), positions_of(self._columns(_NUMBERS, 2))
            records = records_of(picked(fields, self.order(pages)), *numbers)
        markers: list[Marker] = []
        if columns := self._columns(_MARKERS):
            markers = list(map(Marker, positions_of(columns[3:]), *columns[:3]))
        record_counts, marker_counts, *clocks = self._columns(_SEGMENTS, 3)
        parts = _cut(records, record_counts), _cut(markers, marker_counts)
        return list(map(Segment, map(Arrival, *clocks), *parts))

    def _columns(self, section: int, start: int = 0) -> list[Sequence[Any]]:
        columns = self._section(section)
        return [decode_from(columns, place) for place in range(start, len(columns))]

    def _section(self, number: int) -> Any:
        data: Any = self._data[self._ends[number] : self._ends[number + 1]]
        return msgpack.decode(data)


def encode_columns(
    source: Source | None, segments: Mapping[int, Segment | PlainSegment]
) -> tuple[bytes, bytes]:
    """Return the header and the data of a block that holds some segments, which are by id."""
    encoder, sections = ColumnEncoder(), list[Any]()
    entries = (
        (at, each.first, each.last, _count(each), len(each.markers), *astuple(each.arrival))
        for at, each in segments.items()
    )
    sections.append(encoder.encode_all(list(zip(*entries, strict=True))))
    markers = [marker for each in segments.values() for marker in each.markers]
    positions, *fields = zip(*map(astuple, markers), strict=True) if markers else [()]
    sections.append(encoder.encode_all([*fields, *position_columns(positions)]))
    if source and (length := sum(map(_count, segments.values()))):
        encoder, parts = ColumnEncoder(serializer(source)), _parts(source, segments.values())
        layout, order, pages = encode_pages(encoder, source, parts, length)
        numbers = range(FIRST_VALUE + len(source.columns), len(parts[0]))
        sections += [[encoder.encode_counts(parts, place) for place in numbers], order, *pages]
    else:
        layout, sections = Layout([], None, []), [*sections, [], []]
    data = list(map(msgpack.encode, sections))
    return pack([*astuple(layout), list(accumulate(map(len, data), initial=0))]), b"".join(data)


def _count(segment: Segment | PlainSegment) -> int:
    return len(segment.records) if isinstance(segment, Segment) else segment.count


def _parts(source: Source, segments: Iterable[Segment | PlainSegment]) -> list[list[Encoded]]:
    """Return all records as plain columns. Short positions are filled up with zeros."""
    parts: list[tuple[int, list[Encoded]]] = []
    used: Iterator[Any] = filter(_count, segments)
    for kind, alike in groupby(used, type):
        if kind is PlainSegment:
            parts += ((each.count, each.columns) for each in alike)
        else:
            records = FlatRecords.of([record for each in alike for record in each.records])
            parts.append((len(records), plain_columns(records, serializer(source))))
    width = max(len(columns) for _, columns in parts)
    return [[*own, *[[CONSTANT, length, pack(0)]] * (width - len(own))] for length, own in parts]


def _cut(items: list[Any], counts: Sequence[int]) -> list[list[Any]]:
    return [items[end - size : end] for size, end in zip(counts, accumulate(counts), strict=True)]
