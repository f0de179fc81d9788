"""A segment's records as *plain* columns: in the order of the log, and not compressed.

They are made while the records are still in the processor's cache, which is several times quicker
than later. A merge then handles one column at a time, and never makes a record.

The columns are those of a page, and then the records' partitions, offsets and positions.
"""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

from tailrace.model.flat_records import OFFSET, OWN_FIELDS, PARTITION, POSITION, FlatRecords
from tailrace.model.positions import Arrival, Marker
from tailrace.model.records import Position, Record
from tailrace.state.blocks.columns import Encoded, Serialize, decode_from, plain, plain_counts
from tailrace.state.blocks.pages import FIRST_VALUE, records_of


class PlainSegment(Struct):
    arrival: Arrival
    markers: list[Marker]
    first: int
    last: int
    count: int
    columns: list[Encoded]


def plain_columns(records: FlatRecords, serialize: Serialize) -> list[Encoded]:
    places = range(-OWN_FIELDS, PARTITION), range(records.width - OWN_FIELDS)
    of_page = [records.column(place) for each in places for place in each]
    numbers = [records.column(PARTITION), records.column(OFFSET)]
    numbers += position_columns(records.column(POSITION))
    return [*plain(of_page, serialize), *map(plain_counts, numbers)]


def plain_records(encoded: list[Encoded], value_count: int) -> list[Record]:
    columns = [decode_from(encoded, place) for place in range(len(encoded))]
    partitions, offsets, *positions = columns[(end := FIRST_VALUE + value_count) :]
    return records_of([*columns[:end]], partitions, offsets, positions_of(positions))


def position_columns(positions: Sequence[Position]) -> list[list[int]]:
    """Return the lengths of some positions, then their first parts, their second, and so on."""
    if not positions:
        return []
    lengths = list(map(len, positions))
    if lengths.count(width := lengths[0]) < len(lengths):
        return [lengths, *map(list, zip_longest(*positions, fillvalue=0))]
    return [lengths, *([each[place] for each in positions] for place in range(width))]


def positions_of(columns: Sequence[Sequence[int]]) -> list[Position]:
    lengths, *parts = columns
    padded: list[Position] = list(zip(*parts, strict=True)) if parts else [()] * len(lengths)
    if lengths.count(len(parts)) == len(lengths):
        return padded
    return [each[:length] for each, length in zip(padded, lengths, strict=True)]
