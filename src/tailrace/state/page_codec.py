"""Compresses some entries of a map into a *packed page*, from which one can still be read quickly.

Rows and accumulators are lists, and most of one map have the same *shape*: the same types in the
same places. Those of one shape are stored as columns. For example, a column of the times 1000, 1007
and 1003 becomes the base 1000 and the bytes 0, 7 and 3. A column that is constant, or that repeats
another one or a part of the key, takes no bytes. The numbers are cut into byte planes, as in
`blocks.compression`, but all planes are compressed together. So one slice gives a whole entry.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from struct import unpack_from
from typing import Any

from msgspec import msgpack

from tailrace.state.blocks.columns import zstd
from tailrace.state.entries import Pair
from tailrace.state.page_columns import Step, encode_columns, restore
from tailrace.state.values import unpack

MOST_ENTRIES = 256  # The number of an entry's shape must fit a byte.

# For each item of a value, its length if it is a list, or else -1. None if the value is no list.
Layout = tuple[int, ...] | None
# Its layout, where its planes start, its count, its `struct` format, and its columns.
Shape = tuple[Layout, int, int, str, list[Any], list[Step]]

_LEVEL = 6
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder().decode
_decode_body = msgpack.Decoder(tuple[list[Shape], bytes, bytes]).decode


def encode_page(pairs: Sequence[Pair]) -> tuple[bytes, bytes]:
    """Return the compressed keys and values of some entries, which are in the order of the keys."""
    by_shape: dict[Any, tuple[int, list[list[Any]]]] = {}
    numbers = bytearray()
    for key, data in pairs:
        layout, items = _flat(_decode(data))
        row = _parts(key) + items
        shape = layout, tuple(map(type, row))
        number, rows = by_shape.get(shape) or by_shape.setdefault(shape, (len(by_shape), []))
        numbers.append(number)
        rows.append(row)
    shapes: list[Shape] = []
    planes = bytearray()
    for (layout, _), (_, rows) in by_shape.items():
        width = 1 if layout is None else sum(map(abs, layout))
        code, constants, steps, own = encode_columns(rows, len(rows[0]) - width)
        shapes.append((layout, len(planes), len(rows), code, constants, steps))
        planes += own
    keys, body = _encode([key for key, _ in pairs]), _encode((shapes, numbers, planes))
    return zstd.compress(keys, _LEVEL), zstd.compress(body, _LEVEL)


@lru_cache(maxsize=64)
def page_keys(data: bytes) -> list[bytes]:
    """The pages of one window after another mostly have the same keys, so these are cached."""
    keys: list[bytes] = _decode(zstd.decompress(data))
    return keys


def find_in_page(keys: bytes, values: bytes, key: bytes) -> bytes | None:
    at = bisect_left(known := page_keys(keys), key)
    if at == len(known) or known[at] != key:
        return None
    shapes, numbers, planes = _opened(values)
    return _value(shapes[numbers[at]], planes, numbers.count(numbers[at], 0, at), key)


def decode_page(keys: bytes, values: bytes) -> list[Pair]:
    shapes, numbers, planes = _opened(values)
    pairs, seen = [], [0] * len(shapes)
    for key, number in zip(page_keys(keys), numbers, strict=True):
        pairs.append((key, _value(shapes[number], planes, seen[number], key)))
        seen[number] += 1
    return pairs


@lru_cache(maxsize=64)
def _opened(values: bytes) -> tuple[list[Shape], bytes, bytes]:
    """A backlog, or the charts of one device, read many entries of the same pages."""
    return _decode_body(zstd.ZstdDecompressor().decompress(values))


def _value(shape: Shape, planes: bytes, at: int, key: bytes) -> bytes:
    """Return the value that is number `at` among those of its shape."""
    layout, start, count, code, constants, steps = shape
    row = (parts := _parts(key)) + constants
    restore(row, steps, unpack_from(code, planes[start + at :: count]), at)
    del row[: len(parts)]
    if layout is None:
        return _encode(row[0])
    if layout.count(-1) < len(layout):
        for place, length in enumerate(layout):
            if length >= 0:
                row[place : place + length] = [row[place : place + length]]
    return _encode(row)


def _flat(value: Any) -> tuple[Layout, list[Any]]:
    if type(value) is not list:
        return None, [value]
    if list not in map(type, value):
        return (-1,) * len(value), value
    items: list[Any] = []
    for item in value:
        items += item if type(item) is list else [item]
    return tuple([len(item) if type(item) is list else -1 for item in value]), items


@lru_cache(maxsize=16)
def _parts(key: bytes) -> list[Any]:
    """Return the texts in a key. A table's row has them again."""
    parts = unpack(key)
    return [part for part in (parts if type(parts) is tuple else [parts]) if type(part) is str]
