"""Encodes one column of values in few bytes. Decoding gives exactly the values that went in.

An encoded column is a list that starts with its kind. Numbers are stored as *byte planes*: first
the lowest byte of every number, then the next byte of each, and so on. The higher planes of similar
numbers hardly vary, so Zstandard reduces them to almost nothing. For example, the times 1000, 3000
and 5000 become the differences 0, 2000 and 2000, and the readings 21.5 and 21.75 become the
integers 2150 and 2175.
"""

import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from operator import is_, sub
from types import NoneType
from typing import Any

from tailrace.state.values import pack, unpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Encoded = list[Any]

_CONSTANT, _PACKED, _INTEGERS, _DIFFERENCES, _SCALED, _DOUBLES, _SPARSE, _COPY, _CONSECUTIVE = (
    range(9)
)
_WIDTHS = {"b": 1, "h": 2, "i": 4, "q": 8, "d": 8}  # By the format character of `struct`.
_SCALES = [10.0**digits for digits in range(7)]
_SAMPLE = 48


class ColumnEncoder:
    """One thread at a time may use it."""

    def __init__(self) -> None:
        self._compressor = zstd.ZstdCompressor(level=1)

    def encode_all(
        self, columns: Sequence[Sequence[Any]], serialize: Callable[[Any], bytes] = pack
    ) -> list[Encoded]:
        """Encode columns of one length. One that repeats an earlier one only refers to it."""
        encoded: list[Encoded] = []
        for place, values in enumerate(columns):
            same = next((at for at in range(place) if _is_copy(values, columns[at])), None)
            encoded.append(self.encode(values, serialize) if same is None else [_COPY, same])
        return encoded

    def encode(self, values: Sequence[Any], serialize: Callable[[Any], bytes] = pack) -> Encoded:
        if values[0] is None and _is_constant(values):
            return [_CONSTANT, len(values), pack(None)]
        kinds = set(map(type, values))
        kind = next(iter(kinds)) if len(kinds) == 1 else None
        if kind in (int, str, bool) and _is_constant(values):
            return [_CONSTANT, len(values), pack(values[0])]
        if kind is int:
            with suppress(OverflowError):
                return self._integers(values)
        elif kind is float:
            return self._floats(values)
        elif kinds in ({int, NoneType}, {float, NoneType}):
            is_present = self._integers([value is not None for value in values])
            return [_SPARSE, is_present, self.encode([v for v in values if v is not None])]
        return [_PACKED, self._compress([serialize(list(values))])]

    def encode_counts(self, values: Sequence[int]) -> Encoded:
        """Encode what is known to be integers of up to 62 bits, such as offsets. It is quicker."""
        first, length = values[0], len(values)
        if _is_constant(values):
            return [_CONSTANT, length, pack(first)]
        if values[-1] == first + length - 1 and values == list(range(first, first + length)):
            return [_CONSECUTIVE, length, first]
        return self._integers(values)

    def _integers(self, values: Sequence[int]) -> Encoded:
        """Raises OverflowError for numbers that need more than 64 bits."""
        first, sample = values[0], values[:_SAMPLE]
        steps = sum(map(abs, map(sub, sample[1:], sample)))
        head: Encoded = [_INTEGERS]
        if 3 * steps < 2 * sum([abs(value - first) for value in sample]) or not steps:
            head, values = [_DIFFERENCES, pack(first)], [0, *map(sub, values[1:], values)]
        for code in "bhiq":
            with suppress(struct.error):
                return [*head, code, self._planes(code, values)]
        raise OverflowError

    def _floats(self, values: Sequence[float]) -> Encoded:
        sample = values[:: len(values) // 12 + 1]
        for scale in islice((each for each in _SCALES if _scaled(sample, each)), 2):
            if integers := _scaled(values, scale):
                with suppress(OverflowError):
                    return [_SCALED, scale, self._integers(integers)]
        return [_DOUBLES, "d", self._planes("d", values)]

    def _planes(self, code: str, values: Sequence[float]) -> bytes:
        data, width = struct.pack(f"<{len(values)}{code}", *values), _WIDTHS[code]
        return self._compress([data[place::width] for place in range(width)])

    def _compress(self, parts: list[bytes]) -> bytes:
        """Each part is a Zstandard block of its own, and so gets its own Huffman table."""
        own = self._compressor
        blocks = [own.compress(part, own.FLUSH_BLOCK) for part in parts[:-1]]
        return b"".join([*blocks, own.compress(parts[-1], own.FLUSH_FRAME)])


def transposed(rows: Sequence[Sequence[Any]], width: int) -> list[list[Any]]:
    """Return the columns of rows that all have the same width. `zip` takes twice as long."""
    flat = list(chain.from_iterable(rows))
    assert len(flat) == width * len(rows)
    return [flat[place::width] for place in range(width)]


def _is_constant(values: Sequence[Any]) -> bool:
    return bool(values[0] == values[-1]) and values.count(values[0]) == len(values)


def _is_copy(values: Sequence[Any], other: Sequence[Any]) -> bool:
    """Being equal is not enough: 1 equals 1.0, and 0.0 equals -0.0."""
    return values == other and (all(map(is_, values, other)) or pack([*values]) == pack([*other]))


def _scaled(values: Sequence[float], scale: float) -> list[int] | None:
    """Return the values times a power of ten, if dividing by it gives the same bits again."""
    try:
        integers = list(map(float.__round__, [value * scale for value in values]))
    except (ValueError, OverflowError):  # NaN, or infinity.
        return None
    as_bits = struct.Struct(f"{len(values)}d").pack
    is_exact = as_bits(*[each / scale for each in integers]) == as_bits(*values)
    return integers if is_exact else None


def decode_from(
    columns: Sequence[Encoded], place: int, start: int = 0, stop: int | None = None
) -> Sequence[Any]:
    """Decode one of the columns that `encode_all` returned."""
    column = columns[place]
    return decode(columns[column[1]] if column[0] == _COPY else column, start, stop)


def decode(column: Encoded, start: int = 0, stop: int | None = None) -> Sequence[Any]:
    """Return a column's values, or a slice of them."""
    kind = column[0]
    if kind == _CONSTANT:
        return [unpack(column[2])] * ((column[1] if stop is None else stop) - start)
    if kind == _CONSECUTIVE:
        return range(column[2], column[2] + column[1])[start:stop]
    if kind in (_INTEGERS, _DOUBLES):
        return _numbers(column[1], column[2], start, stop)
    if kind == _DIFFERENCES:
        steps = _numbers(column[2], column[3], 0, stop)
        first = unpack(column[1]) + sum(steps[: start + 1])
        return list(accumulate(steps[start + 1 :], initial=first))
    if kind == _SCALED:
        scale = column[1]
        return [each / scale for each in decode(column[2], start, stop)]
    if kind == _SPARSE:
        present = iter(decode(column[2]))
        return [next(present) if each else None for each in decode(column[1])][start:stop]
    values: list[Any] = unpack(zstd.decompress(column[1]))
    return values[start:stop]


def _numbers(code: str, data: bytes, start: int, stop: int | None) -> Sequence[Any]:
    planes, width = zstd.decompress(data), _WIDTHS[code]
    length = len(planes) // width
    stop = length if stop is None else stop
    joined = bytearray((stop - start) * width)
    for place in range(width):
        joined[place::width] = planes[place * length + start : place * length + stop]
    return struct.unpack(f"<{stop - start}{code}", joined)
