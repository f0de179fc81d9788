"""A cache that costs one dictionary lookup, for the parts of a time that repeat from row to row."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")

_MAX_ENTRIES = 4096


class Memo(dict[Any, Value]):
    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> Value:
        if len(self) >= _MAX_ENTRIES:
            self.clear()
        value = self[key] = self._compute(key)
        return value
