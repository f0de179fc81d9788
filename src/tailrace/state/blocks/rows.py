"""A block of rows: one segment, as MessagePack that is not compressed.

The data of a small one is a list of its records. A large one has plain columns instead, and one
more item in its header to say so.
"""

from collections.abc import Sequence
from itertools import starmap

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from tailrace.model.flat_records import FlatSegment
from tailrace.model.positions import Arrival, Marker, Segment
from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.model.types import has_decimal
from tailrace.state.blocks.columns import Serialize
from tailrace.state.blocks.pages import column_names
from tailrace.state.blocks.plain import PlainSegment, plain_columns, plain_records
from tailrace.state.values import pack, unpack

FEWEST_FOR_COLUMNS = 48

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[Record]).decode


class RowBlock(Struct):
    """It names its columns, so it can be read after its source has gained some."""

    id: int
    run: int
    first: int
    last: int
    count: int
    header: bytes
    data: bytes

    @property
    def raw_size(self) -> int:
        return len(self.header) + len(self.data)

    def read(self, source: Source | None) -> Segment:
        names, is_packed, clocks, markers, *is_plain = unpack(self.header)
        if is_plain:
            records = _widened(plain_records(msgpack.decode(self.data), len(names)), names, source)
        else:
            records = decode_records(self.data, names, source, is_packed=is_packed)
        return Segment(Arrival(*clocks), records, list(starmap(Marker, markers)))

    def read_to_merge(self, source: Source | None) -> Segment | PlainSegment:
        if self.count >= FEWEST_FOR_COLUMNS:
            names, _, clocks, markers, *is_plain = unpack(self.header)
            if is_plain and names == column_names(source):
                head = Arrival(*clocks), list(starmap(Marker, markers))
                columns = msgpack.decode(self.data)
                return PlainSegment(*head, self.first, self.last, self.count, columns)
        return self.read(source)


def encode_rows(source: Source | None, segment: FlatSegment) -> tuple[bytes, bytes]:
    """Return the header and the data of a block."""
    markers, is_packed = [list(astuple(marker)) for marker in segment.markers], has_decimals(source)
    header = [column_names(source), is_packed, list(astuple(segment.arrival)), markers]
    if len(segment.records) >= FEWEST_FOR_COLUMNS:
        return pack([*header, True]), _encode(plain_columns(segment.records, serializer(source)))
    records = list(segment.records)
    for record in records if is_packed else ():
        record.values = [pack(record.values)]
    return pack(header), _encode(records)


def decode_records(
    data: bytes, names: Sequence[str], source: Source | None, *, is_packed: bool
) -> list[Record]:
    records = _decode(data)
    if is_packed:
        for record in records:
            record.values = unpack(record.values[0])
    return _widened(records, names, source)


def _widened(records: list[Record], names: Sequence[str], source: Source | None) -> list[Record]:
    if source and names != column_names(source):
        return [widened(record, names, source) for record in records]
    return records


def serializer(source: Source | None) -> Serialize:
    return pack if has_decimals(source) else _encode


def has_decimals(source: Source | None) -> bool:
    """Plain MessagePack would write a DECIMAL as text, so such values need `pack`."""
    columns = source.columns if source else ()
    return any(has_decimal(column.type) for column in columns)
