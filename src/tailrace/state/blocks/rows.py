"""A block of rows: one segment, as MessagePack that is not compressed."""

from collections.abc import Sequence
from itertools import starmap

from msgspec import Struct, msgpack
from msgspec.structs import astuple, replace

from tailrace.model.positions import Arrival, Marker, Segment
from tailrace.model.records import Record, widened
from tailrace.model.sources import Source
from tailrace.model.types import DecimalType, nested_types
from tailrace.state.values import pack, unpack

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
        names, is_packed, clocks, markers = unpack(self.header)
        records = decode_records(self.data, names, source, is_packed=is_packed)
        return Segment(Arrival(*clocks), records, list(starmap(Marker, markers)))


def encode_rows(source: Source | None, segment: Segment) -> tuple[bytes, bytes]:
    """Return the header and the data of a block."""
    records = segment.records
    if is_packed := has_decimals(source):
        records = [replace(record, values=[pack(list(record.values))]) for record in records]
    markers = [list(astuple(marker)) for marker in segment.markers]
    header = [column_names(source), is_packed, list(astuple(segment.arrival)), markers]
    return pack(header), _encode(records)


def decode_records(
    data: bytes, names: Sequence[str], source: Source | None, *, is_packed: bool
) -> list[Record]:
    records = _decode(data)
    if is_packed:
        for record in records:
            record.values = unpack(record.values[0])
    if source and names != column_names(source):
        records = [widened(record, names, source) for record in records]
    return records


def column_names(source: Source | None) -> list[str]:
    return [column.name for column in source.columns] if source else []


def has_decimals(source: Source | None) -> bool:
    """Plain MessagePack would write a DECIMAL as text, so such values need `pack`."""
    columns = source.columns if source else ()
    return any(isinstance(each, DecimalType) for c in columns for each in nested_types(c.type))
