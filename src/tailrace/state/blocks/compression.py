"""Turns plain columns into small ones.

Numbers are stored as *byte planes*: first the lowest byte of every number, then the next byte of
each, and so on. The higher planes of similar numbers hardly vary, so Zstandard reduces them to
almost nothing. For example, the times 1000, 3000 and 5000 become the differences 0, 2000 and 2000,
and the readings 21.5 and 21.75 become the integers 2150 and 2175.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice, pairwise
from math import floor
from operator import iadd, itemgetter, sub
from types import NoneType
from typing import Any

from msgspec import msgpack

from tailrace.state.blocks.columns import (
    CONSECUTIVE,
    CONSTANT,
    COPY,
    DIFFERENCES,
    DOUBLES,
    INTEGERS,
    PACKED,
    PLAIN,
    SCALED,
    SPARSE,
    WIDTHS,
    Encoded,
    Serialize,
    decode_from,
    items_of,
    plain,
    zstd,
)
from tailrace.state.values import pack

Parts = Sequence[
    Sequence[Encoded]
]  # The plain columns of some records, then of the next, and so on.
Spans = Sequence[tuple[int, int]]  # Where each page of a column starts and stops.

_SCALES = [10.0**digits for digits in range(7)]
_SAMPLE = 48
_TAGS = {0xCB: float, 0xCF: int}  # What MessagePack writes before a number of 64 bits.


class ColumnEncoder:
    """It converts a column as a whole, and only then cuts it into pages. It is for one thread."""

    def __init__(self, serialize: Serialize = pack) -> None:
        self._compressor = zstd.ZstdCompressor(level=1)
        self._serialize = serialize

    def encode_all(self, columns: Sequence[Sequence[Any]]) -> list[Encoded]:
        """Encode columns of one length."""
        parts, pages = [plain(columns, self._serialize)], [(0, len(columns[0]) if columns else 0)]
        return [self.encode(parts, place, pages)[0] for place in range(len(columns))]

    def encode(
        self, parts: Parts, place: int, pages: Spans, order: "itemgetter[Any] | None" = None
    ) -> list[Encoded]:
        """Return each page of one column. `order` picks its values in the order of the pages."""
        own = [part[place] for part in parts]
        if all(each[0] == CONSTANT and each[2] == own[0][2] for each in own):
            return [[CONSTANT, stop - start, own[0][2]] for start, stop in pages]
        if own[0][0] == COPY and own.count(own[0]) == len(own):
            return [own[0]] * len(pages)
        values = joined_values(parts, place)
        tagged = set(map(_tagged_type, own))
        kinds: set[Any] = set(map(type, values)) if None in tagged else tagged
        return self.encode_values(order(values) if order else values, pages, kinds)

    def encode_counts(self, parts: Parts, place: int) -> Encoded:
        """Encode, as one page, a column that `plain_counts` has made."""
        own = [part[place] for part in parts]
        kind, *_, first = own[0]
        if kind != PLAIN and all(each[0] == kind for each in own):
            step = kind == CONSECUTIVE
            if all(b[2] == (a[2] + a[1] if step else first) for a, b in pairwise(own)):
                return [kind, sum(each[1] for each in own), first]
        values = joined_values(parts, place)
        return self._integers(values, [(0, len(values))])[0]

    def encode_values(self, values: Sequence[Any], pages: Spans, kinds: set[type]) -> list[Encoded]:
        """Return each page of some values, which are of these types."""
        if kinds == {int}:
            with suppress(OverflowError):
                return self._integers(values, pages)
        elif kinds == {float}:
            return self._floats(values, pages)
        elif kinds in ({int, NoneType}, {float, NoneType}):
            return [self._sparse(values[start:stop]) for start, stop in pages]
        parts = (self._serialize(list(values[start:stop])) for start, stop in pages)
        return [[PACKED, self._compress([part])] for part in parts]

    def _sparse(self, values: Sequence[Any]) -> Encoded:
        present = [value for value in values if value is not None]
        if len(present) in (0, len(values)):
            return self.encode_all([values])[0]
        is_present = self._integers([value is not None for value in values], [(0, len(values))])
        return [SPARSE, *is_present, *self.encode_all([present])]

    def _integers(self, values: Sequence[int], pages: Spans) -> list[Encoded]:
        """Raises OverflowError for numbers that need more than 64 bits."""
        first, sample = values[0], values[:_SAMPLE]
        steps = sum(map(abs, map(sub, sample[1:], sample)))
        heads: list[Encoded] = [[INTEGERS]] * len(pages)
        if 3 * steps < 2 * sum([abs(value - first) for value in sample]) or not steps:
            heads = [[DIFFERENCES, pack(values[max(start - 1, 0)])] for start, _ in pages]
            values = [0, *map(sub, values[1:], values)]
        for code in "bhiq":
            with suppress(struct.error):
                planes = self._planes(code, values, pages)
                return [[*head, code, each] for head, each in zip(heads, planes, strict=True)]
        raise OverflowError

    def _floats(self, values: Sequence[float], pages: Spans) -> list[Encoded]:
        sample = values[:: len(values) // _SAMPLE + 1]
        for scale in islice((each for each in _SCALES if _scaled(sample, each)), 2):
            if integers := _scaled(values, scale):
                with suppress(OverflowError):
                    return [[SCALED, scale, each] for each in self._integers(integers, pages)]
        if len(pages) > 1 and _is_partly_scaled(values, pages):  # Sensors differ in their digits.
            return [self._floats(values[a:b], [(0, b - a)])[0] for a, b in pages]
        return [[DOUBLES, "d", each] for each in self._planes("d", values, pages)]

    def _planes(self, code: str, values: Sequence[float], pages: Spans) -> list[bytes]:
        data, width = struct.Struct(f"<{len(values)}{code}").pack(*values), WIDTHS[code]
        planes = [data[place::width] for place in range(width)]
        return [self._compress([plane[start:stop] for plane in planes]) for start, stop in pages]

    def _compress(self, parts: list[bytes]) -> bytes:
        """Each part is a Zstandard block of its own, and so gets its own Huffman table."""
        own = self._compressor
        blocks = [own.compress(part, own.FLUSH_BLOCK) for part in parts[:-1]]
        return b"".join([*blocks, own.compress(parts[-1], own.FLUSH_FRAME)])


def joined_values(parts: Parts, place: int) -> list[Any]:
    return reduce(iadd, (decode_from(part, place) for part in parts), [])


def _tagged_type(column: Encoded) -> type | None:
    """Return the type of a column of doubles or of times: each is a tag and then eight bytes."""
    if column[0] != PLAIN:
        return None
    tags = items_of(column[1])[::9]
    return _TAGS.get(tags[0]) if tags == tags[:1] * len(tags) else None


def _is_partly_scaled(values: Sequence[float], pages: Spans) -> bool:
    return any(_scaled(values[start : start + 4], _SCALES[-1]) for start, _ in pages)


def _scaled(values: Sequence[float], scale: float) -> list[int] | None:
    """Return the values times a power of ten, if dividing by it gives the same bits again."""
    try:
        integers = [floor(value * scale + 0.5) for value in values]
    except (ValueError, OverflowError):  # NaN, or infinity.
        return None
    is_exact = msgpack.encode([each / scale for each in integers]) == msgpack.encode(values)
    return integers if is_exact else None
