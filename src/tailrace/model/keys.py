"""Nested values as dictionary keys."""

from collections.abc import Collection, Iterable, Sequence
from math import nan
from operator import le
from typing import Any

from tailrace.model.types import ArrayType, MapType, SqlType, StructType


def freeze(value: Any) -> Any:
    """Return a hashable stand-in that is equal for equal values of one SQL type."""
    if isinstance(value, list):
        return tuple(map(freeze, value))
    if isinstance(value, dict):
        # Sorted, because the order of a map's entries means nothing.
        return tuple((name, freeze(value[name])) for name in sorted(value, key=repr))
    # NaN is not equal to itself, but containers take one object as equal to itself.
    if isinstance(value, float):
        return value + 0.0 if value == value else nan  # The sum turns -0.0 into 0.0.
    return value


def thaw(frozen: Any, type_: SqlType) -> Any:
    """Return the value that `freeze` was given."""
    if frozen is None:
        return None
    if isinstance(type_, ArrayType):
        return [thaw(item, type_.item) for item in frozen]
    if isinstance(type_, MapType):
        return {key: thaw(value, type_.value) for key, value in frozen}
    if isinstance(type_, StructType):
        values = dict(frozen)
        return {name: thaw(values[name], field_type) for name, field_type in type_.fields}
    return frozen


def key_of(values: Sequence[Any]) -> Any:
    """Return the dictionary key for some key columns' values: a lone one is not in a tuple."""
    return freeze(values[0] if len(values) == 1 else list(values))


def in_order(keys: Collection[Any]) -> list[Any]:
    """Sort keys of one type. NULL is below every value, and NaN above."""
    return sorted_if_comparable(keys) or sorted(keys, key=rank)


def rank(key: Any) -> tuple[Any, ...]:
    """Return a stand-in for a key that can be compared with that of any other of its type."""
    if key is None:
        return (0,)
    if isinstance(key, tuple):
        return (1, *map(rank, key))
    return (1, key) if key == key else (2,)


def are_simple(keys: Iterable[Any]) -> bool:
    """Say whether keys are sure to compare as their ranks do."""
    return {int, str, bytes}.issuperset(map(type, keys))


def sorted_if_comparable(keys: Collection[Any]) -> list[Any] | None:
    """Return None if a NULL or a NaN leaves the keys with no order."""
    try:
        ordered = sorted(keys)
        if len(ordered) < 2 or type(ordered[0]) in (int, str) or all(map(le, ordered, ordered[1:])):
            return ordered
    except TypeError:
        pass
    return None
