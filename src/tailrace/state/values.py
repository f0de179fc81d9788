"""Encodes state as MessagePack. Decoding it never runs code, as a pickle could.

Extension types hold what MessagePack has no form for, such as tuples, sets and Decimals.
"""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from itertools import repeat
from math import nan
from operator import iadd
from typing import Any

from msgspec import msgpack

from tailrace.model.python_values import is_numpy_scalar

_TUPLE, _SET, _DECIMAL, _BIG_INTEGER, _FROZEN_SET, _PAIRS = range(1, 7)
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})

_encode = msgpack.Encoder().encode


def pack(value: Any) -> bytes:
    """Raises TypeError for anything but None, bool, numbers, text, bytes and containers."""
    try:
        return _encode(_tagged(value, False))
    except OverflowError:
        return _encode(_tagged(value, True))


def pack_all(values: list[Any]) -> list[bytes]:
    """Pack each value. Most need no extension inside, and checking that for all is quicker."""
    kinds = set(map(type, values))
    with suppress(OverflowError):
        if kinds == {tuple} and _are_plain(reduce(iadd, values, [])):
            return list(map(_encode, map(msgpack.Ext, repeat(_TUPLE), map(_encode, values))))
        if _are_plain(values):
            return list(map(_encode, values))
    return list(map(pack, values))


def _are_plain(values: list[Any]) -> bool:
    """Say whether some values are only scalars, and lists of such values."""
    kinds = set(map(type, values))
    if kinds - _SCALARS != {list}:
        return kinds <= _SCALARS
    lists = values if len(kinds) == 1 else [each for each in values if type(each) is list]
    items, width = reduce(iadd, lists, list[Any]()), len(lists[0])
    if 1 < width < len(lists) and list in map(type, lists[0]) and len(items) == width * len(lists):
        # Accumulators have their lists in the same places, so this saves picking those out.
        return all(_are_plain(items[place::width]) for place in range(width))
    return _are_plain(items)


def _tagged(value: Any, has_big_integers: bool) -> Any:
    """Integers of over 64 bits are rare, and without them a flat list can stay as it is."""
    kind = type(value)
    if kind in _SCALARS:
        if has_big_integers and kind is int and not -(2**63) <= value < 2**63:
            return msgpack.Ext(_BIG_INTEGER, b"%x" % value)
        return value
    if kind is list:
        if not has_big_integers and _SCALARS.issuperset(map(type, value)):
            return value
        return [_tagged(item, has_big_integers) for item in value]
    if kind is dict:
        if all(type(key) is str for key in value):
            return {key: _tagged(item, has_big_integers) for key, item in value.items()}
        return msgpack.Ext(_PAIRS, pack([part for pair in value.items() for part in pair]))
    if kind is Decimal:
        return msgpack.Ext(_DECIMAL, str(value).encode())
    if kind not in _CONTAINERS:
        if is_numpy_scalar(value) and type(plain := value.item()) in _SCALARS:
            return _tagged(plain, has_big_integers)
        raise TypeError(f"State must be plain data, and a {kind.__name__} is not.")
    return msgpack.Ext(_CONTAINERS[kind], pack(list(value)))


def _items(data: memoryview) -> list[Any]:
    """Unpack a container's items.

    NaN does not equal itself, so a set or a key finds it only by identity. Every NaN is therefore
    replaced by the one object `math.nan`.
    """
    return [item if item == item else nan for item in unpack(data)]


def unpack_key(data: bytes) -> Any:
    key = unpack(data)
    return key if key == key else nan


def _pairs(data: memoryview) -> dict[Any, Any]:
    items = _items(data)
    return dict(zip(items[::2], items[1::2], strict=True))


_CONTAINERS: dict[type, int] = {tuple: _TUPLE, set: _SET, frozenset: _FROZEN_SET}
_READERS: dict[int, Callable[[memoryview], Any]] = {
    _TUPLE: lambda data: tuple(_items(data)),
    _SET: lambda data: set(_items(data)),
    _FROZEN_SET: lambda data: frozenset(_items(data)),
    _DECIMAL: lambda data: Decimal(str(data, "ascii")),
    _BIG_INTEGER: lambda data: int(bytes(data), 16),
    _PAIRS: _pairs,
}

unpack = msgpack.Decoder(ext_hook=lambda code, data: _READERS[code](data)).decode
