"""A cache that costs one dictionary lookup, for the parts of a time that repeat from row to row."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo(dict[Any, Value]):
    __slots__ = ("_compute", "_most")

    def __init__(self, compute: Callable[[Any], Value], most: int = 4096) -> None:
        self._compute, self._most = compute, most

    def __missing__(self, key: Any) -> Value:
        if len(self) >= self._most:
            self.clear()
        value = self[key] = self._compute(key)
        return value
