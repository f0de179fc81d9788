"""Nested values as dictionary keys."""

from typing import Any


def freeze(value: Any) -> Any:
    """Return a hashable stand-in that is equal for equal values of one SQL type."""
    if isinstance(value, list):
        return tuple(map(freeze, value))
    if isinstance(value, dict):
        # Sorted, because the order of a map's entries means nothing.
        return tuple((name, freeze(value[name])) for name in sorted(value, key=repr))
    return value
