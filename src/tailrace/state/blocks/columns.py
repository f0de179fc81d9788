"""The kinds of encoded columns, and how to decode them. That gives exactly what went in.

An encoded column is a list that starts with its kind. The *plain* kinds are quick to make: a
constant, consecutive integers, a copy of another column, or MessagePack. `compression` turns them
into the other kinds, which are small.
"""

import struct
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from types import NoneType
from typing import Any

from msgspec import msgpack

from tailrace.state.values import pack, unpack

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

Encoded = list[Any]
Serialize = Callable[[Any], bytes]  # `pack`, or plain MessagePack where that loses nothing.

CONSTANT, PACKED, INTEGERS, DIFFERENCES, SCALED, DOUBLES, SPARSE, COPY, CONSECUTIVE, PLAIN = range(
    10
)
WIDTHS = {"b": 1, "h": 2, "i": 4, "q": 8, "d": 8}  # By the format character of `struct`.

_SCALARS = (NoneType, bool, int, float, str)


def plain(columns: Sequence[Sequence[Any]], serialize: Serialize = pack) -> list[Encoded]:
    """Encode columns of one length. One that repeats an earlier one only refers to it.

    Values are compared as MessagePack. That is quick, and tells 1 from 1.0 and 0.0 from -0.0.
    """
    encoded: list[Encoded] = []
    alike: dict[bytes, list[int]] = {}  # The places of the columns that have the same end.
    for values in columns:
        data = serialize(values if isinstance(values, list) else list(values))
        first = serialize(values[0]) if type(values[0]) in _SCALARS else b""
        if first and data.endswith(first) and items_of(data) == first * len(values):
            encoded.append([CONSTANT, len(values), first])
            continue
        places = alike.setdefault(data[-64:], [])
        if same := [place for place in places if encoded[place][1] == data]:
            encoded.append([COPY, *same])
        else:
            places.append(len(encoded))
            encoded.append([PLAIN, data])
    return encoded


def plain_counts(values: list[int]) -> Encoded:
    """Encode what is known to be integers of up to 62 bits, such as offsets."""
    first, length = values[0], len(values)
    if values[-1] == first and values.count(first) == length:
        return [CONSTANT, length, pack(first)]
    if values[-1] == first + length - 1 and values == list(range(first, first + length)):
        return [CONSECUTIVE, length, first]
    return [PLAIN, msgpack.encode(values)]


def items_of(data: bytes) -> bytes:
    """Return the MessagePack of a list without the bytes that give its length."""
    return data[{0xDC: 3, 0xDD: 5}.get(data[0], 1) :]


def decode_from(
    columns: Sequence[Encoded], place: int, start: int = 0, stop: int | None = None
) -> Sequence[Any]:
    """Decode one of the columns that were encoded together."""
    column = columns[place]
    return decode(columns[column[1]] if column[0] == COPY else column, start, stop)


def decode(column: Encoded, start: int = 0, stop: int | None = None) -> Sequence[Any]:
    """Return a column's values, or a slice of them."""
    kind = column[0]
    if kind == CONSTANT:
        return [unpack(column[2])] * ((column[1] if stop is None else stop) - start)
    if kind == CONSECUTIVE:
        return range(column[2], column[2] + column[1])[start:stop]
    if kind in (INTEGERS, DOUBLES):
        return _numbers(column[1], column[2], start, stop)
    if kind == DIFFERENCES:
        steps = _numbers(column[2], column[3], 0, stop)
        first = unpack(column[1]) + sum(steps[: start + 1])
        return list(accumulate(steps[start + 1 :], initial=first))
    if kind == SCALED:
        scale = column[1]
        return [each / scale for each in decode(column[2], start, stop)]
    if kind == SPARSE:
        present = iter(decode(column[2]))
        return [next(present) if each else None for each in decode(column[1])][start:stop]
    values: list[Any] = unpack(column[1] if kind == PLAIN else zstd.decompress(column[1]))
    return values[start:stop] if start or stop is not None else values


def _numbers(code: str, data: bytes, start: int, stop: int | None) -> Sequence[Any]:
    planes, width = zstd.decompress(data), WIDTHS[code]
    length = len(planes) // width
    stop = length if stop is None else stop
    joined = bytearray((stop - start) * width)
    for place in range(width):
        joined[place::width] = planes[place * length + start : place * length + stop]
    return struct.unpack(f"<{stop - start}{code}", joined)
