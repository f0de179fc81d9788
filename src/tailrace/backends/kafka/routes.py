"""Choosing the partition of the next stage for a row. Equal keys get the same, in every process.

If the key is also the sink's key, this is the partition that Kafka's Java client would pick in the
sink. Each partition of the sink then has one writer, so its readers find the rows in time order.
Other keys use CRC-32, which is quicker.
"""

from collections.abc import Callable
from decimal import Decimal
from operator import attrgetter
from typing import Any, cast
from zlib import crc32

from msgspec import msgpack
from msgspec.structs import replace

from tailrace.backends.kafka.stages import Stage
from tailrace.connectors.kafka.wire import java_partitions
from tailrace.dataflow.timed_rows import value_names
from tailrace.formats.messages import codec_of
from tailrace.formats.payloads import KafkaCodec
from tailrace.formats.schemas import Schemas
from tailrace.model.keys import freeze
from tailrace.model.sources import Source
from tailrace.model.types import DOUBLE, DecimalType, SqlType, is_nested

_REMEMBERED_KEYS = 8192

Route = Callable[[list[Any]], list[int]]

_encode = msgpack.Encoder().encode


def route_of(stage: Stage, sink: Source, schemas: Schemas) -> Route | None:
    """Return a function from rows to their partitions, or None if rows go to all partitions."""
    assert stage.target is not None
    places, count = stage.target.inputs[stage.side].route, stage.target.partitions
    if not places:
        return None if places is None else lambda rows: [0] * len(rows)
    names = value_names(len(stage.query.outputs))
    key = attrgetter(*(names[place] for place in places))
    types = [stage.query.outputs[place].term.type for place in places]
    if any(map(_has_several_encodings, types)):
        return lambda rows: [crc32(_encode(_plain(key(row)))) % count for row in rows]
    if stage.target.target is not None or not follows_sink(types, sink):
        return lambda rows: [code % count for code in map(crc32, map(_encode, map(key, rows)))]
    partitions = _in_sink(sink, schemas, count)
    return lambda rows: partitions(list(map(key, rows)))


def follows_sink(types: list[SqlType], sink: Source) -> bool:
    """Say whether a key of these types can be partitioned as the sink's key is."""
    is_key = types == [column.type for column in sink.key_columns]
    return is_key and not any(map(_has_several_encodings, types))


def _has_several_encodings(type_: SqlType) -> bool:
    """Say whether equal values can be written in more than one way."""
    return is_nested(type_) or type_ == DOUBLE or isinstance(type_, DecimalType)


def _in_sink(sink: Source, schemas: Schemas, count: int) -> Route:
    codec = codec_of(replace(sink, time=None), schemas, is_key=True)
    known: dict[Any, int] = {}

    def encode(key: Any) -> bytes:
        try:
            return codec.encode((key,) if len(sink.key_columns) == 1 else key) or b""
        except ValueError:  # The sink logs it.
            return b""

    def partitions(keys: list[Any]) -> list[int]:
        if len(known) > _REMEMBERED_KEYS:
            known.clear()
        new = list(set(keys).difference(known))
        if isinstance(codec, KafkaCodec) and codec.is_numeric and None not in new:
            encoded = cast("list[bytes]", codec.encode_column(new))
        else:
            encoded = list(map(encode, new))
        found = java_partitions(encoded, count)
        known.update(zip(new, map(found.__getitem__, encoded), strict=True))
        return list(map(known.__getitem__, keys))

    return partitions


def _plain(value: Any) -> Any:
    if isinstance(value, float | Decimal):
        return repr(float(value) + 0.0)  # The sum turns -0.0 into 0.0.
    if isinstance(value, list | dict):
        value = freeze(value)
    return list(map(_plain, value)) if isinstance(value, tuple) else value
