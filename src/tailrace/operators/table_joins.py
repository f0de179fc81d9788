"""Joins of two tables, which emit again whenever either side changes.

An entry is a tuple that starts with the row's time. A result has the later time of its sides.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.base import Operator
from tailrace.operators.state_store import Map, StateStore

Entry = tuple[Any, ...]


class TableJoiner(Operator):
    """The rows of two tables that are joined on their primary keys."""

    # Both take the result's key first and its time last.
    emit: Callable[[Any, Entry | None, Entry | None, int], None]
    delete: Callable[[Any, int], None]

    def __init__(self, kind: str, store: StateStore) -> None:
        self.keeps_left = kind in ("LEFT", "FULL")
        self.keeps_right = kind in ("RIGHT", "FULL")
        self.left = store.map("left", in_place=False)
        self.right = store.map("right", in_place=False)

    def put_left(self, key: Any, entry: Entry | None, time_ms: int) -> None:
        had, right = _put(self.left, key, entry), self.right.get(key)
        if entry is not None:
            if right is not None or self.keeps_left:
                self.emit(key, entry, right, _later(time_ms, right))
        elif right is not None and self.keeps_right:
            self.emit(key, None, right, _later(time_ms, right))
        elif right is not None or (had and self.keeps_left):
            self.delete(key, _later(time_ms, right))

    def put_right(self, key: Any, entry: Entry | None, time_ms: int) -> None:
        had, left = _put(self.right, key, entry), self.left.get(key)
        if entry is not None:
            if left is not None or self.keeps_right:
                self.emit(key, left, entry, _later(time_ms, left))
        elif left is not None and self.keeps_left:
            self.emit(key, left, None, _later(time_ms, left))
        elif left is not None or (had and self.keeps_right):
            self.delete(key, _later(time_ms, left))

    def snapshot(self) -> Iterator[object]:
        yield from ((True, *item) for item in self.left.items())
        yield from ((False, *item) for item in self.right.items())


class ForeignKeyJoiner(TableJoiner):
    """The rows of a foreign-key join, whose results have the left table's key.

    The last value of a left entry is the key of the right row that it refers to.
    """

    def __init__(self, kind: str, store: StateStore) -> None:
        super().__init__(kind, store)
        self._referrers = store.map("referrers")  # For each right key, a set of left ones.

    def put_left(self, key: Any, entry: Entry | None, time_ms: int) -> None:
        old = self.left.get(key)
        _put(self.left, key, entry)
        if old is not None:
            self._referrers[old[-1]].discard(key)
            if not self._referrers[old[-1]]:
                del self._referrers[old[-1]]
        if entry is None:
            if old is not None:
                self.delete(key, time_ms)
            return
        self._referrers.setdefault(entry[-1], set()).add(key)
        right = self.right.get(entry[-1])
        if right is not None or self.keeps_left:
            self.emit(key, entry, right, _later(time_ms, right))
        elif old is not None and old[-1] != entry[-1]:
            self.delete(key, time_ms)

    def put_right(self, key: Any, entry: Entry | None, time_ms: int) -> None:
        _put(self.right, key, entry)
        for left_key in in_order(self._referrers.get(key, ())):
            left = self.left[left_key]
            if entry is not None or self.keeps_left:
                self.emit(left_key, left, entry, _later(time_ms, left))
            else:
                self.delete(left_key, _later(time_ms, left))


def _put(entries: Map, key: Any, entry: Entry | None) -> bool:
    """Store or remove an entry, and say whether there was one before."""
    had = key in entries
    if entry is not None:
        entries[key] = entry
    elif had:
        del entries[key]
    return had


def _later(time_ms: int, other: Entry | None) -> int:
    return time_ms if other is None else max(time_ms, other[0])
