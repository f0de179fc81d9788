"""A join of two tables on any values, in which a row can have several matches.

When a row changes, the results that it was part of are worked out before and after. Those that are
gone are deleted, and the others are emitted. Each row counts its matches, so that an outer join
knows when a row gains or loses its NULL row.
"""

from collections.abc import Callable, Iterable
from typing import Any

from tailrace.model.keys import in_order
from tailrace.operators.base import Operator
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.tables import ByWindow
from tailrace.operators.timed import CloseListener

Entry = tuple[Any, ...]  # A row's time, then the values that are read later.
Results = dict[object, tuple[Entry | None, Entry | None]]  # By the result's key.

LEFT, RIGHT = 0, 1


class RowJoiner(Operator):
    """The rows of both sides. They are filed by window if only rows of one window can match."""

    # These take the left entry and the right one. The first two also take the time.
    emit: Callable[[Entry | None, Entry | None, int], None]
    delete: Callable[[Entry | None, Entry | None, int], None]
    satisfies: Callable[[Entry, Entry], bool]

    def __init__(
        self, kind: str, keyed_by: str, keep_ms: int, stores: Callable[[str], StateStore]
    ) -> None:
        self._is_outer = kind in ("LEFT", "FULL"), kind in ("RIGHT", "FULL")
        self._is_in_key = keyed_by != "right", keyed_by != "left"
        # By side and key: a row's values in ON, its entry, and the number of its matches.
        self._rows = ByWindow(stores("rows"), keep_ms)
        # By side and values in ON: the keys of the rows that have them.
        self._index = ByWindow(stores("index"), keep_ms, in_place=True)
        self.closed_ms = [-1, -1]
        self.close_listeners: list[CloseListener] = []
        stores("closed").keep("closed", self, "closed_ms")

    def put(
        self, side: int, start_ms: int, key: Any, on: Any, entry: Entry | None, time_ms: int
    ) -> None:
        """Set a row, or delete it with None. A row whose `on` is None matches nothing."""
        rows, index = self._rows.at(start_ms), self._index.at(start_ms)
        old = rows.get((side, key))
        if old and entry and old[0] == on and old[1][1:] == entry[1:]:
            return
        before: Results = {}
        after: Results = {}
        changes: dict[Any, int] = {}  # To the number of matches of the other side's rows.
        if old:
            del rows[side, key]
            if old[0] is not None:
                (keys := index[side, old[0]]).discard(key)
                if not keys:
                    del index[side, old[0]]
            changes = dict.fromkeys(
                self._collect(before, side, key, old[0], old[1], rows, index), -1
            )
        if entry:
            matches = self._collect(after, side, key, on, entry, rows, index)
            rows[side, key] = on, entry, len(matches)
            if on is not None:
                index.setdefault((side, on), set()).add(key)
            for other in matches:
                changes[other] = changes.get(other, 0) + 1
        if self._is_outer[1 - side]:
            self._recount(1 - side, changes, rows, before, after)
        for result, pair in before.items():
            if result not in after:
                self.delete(*pair, _latest(time_ms, pair))
        for pair in after.values():
            self.emit(*pair, _latest(time_ms, pair))

    def close(self, side: int, before_ms: int) -> None:
        """Note that one side's windows have closed, and forget those that have on both sides."""
        was_ms = min(self.closed_ms)
        self.closed_ms = [
            max(ms, before_ms) if n == side else ms for n, ms in enumerate(self.closed_ms)
        ]
        if (now_ms := min(self.closed_ms)) > was_ms:
            for listener in (self._rows.forget, self._index.forget, *self.close_listeners):
                listener(now_ms)

    def snapshot(self) -> Iterable[object]:
        return self._rows.snapshot()

    def _collect(
        self, results: Results, side: int, key: Any, on: Any, entry: Entry, rows: Map, index: Map
    ) -> list[Any]:
        """Add the results that a row is part of, and return the keys of its matches."""
        matches = []
        for other in in_order(index.get((1 - side, on), ())):
            pair, keys = (entry, rows[1 - side, other][1]), (key, other)
            if side == RIGHT:
                pair, keys = pair[::-1], keys[::-1]
            if self.satisfies(*pair):
                matches.append(other)
                own = tuple((n, keys[n]) for n in (LEFT, RIGHT) if self._is_in_key[n])
                results[own] = pair
        if self._is_outer[side] and not matches:
            _add_unmatched(results, side, key, entry)
        return matches

    def _recount(
        self, side: int, changes: dict[Any, int], rows: Map, before: Results, after: Results
    ) -> None:
        for key, change in changes.items():
            if change:
                on, entry, count = rows[side, key]
                rows[side, key] = on, entry, count + change
                if not count or not count + change:
                    _add_unmatched(after if count else before, side, key, entry)


def _add_unmatched(results: Results, side: int, key: Any, entry: Entry) -> None:
    results[((side, key),)] = (entry, None) if side == LEFT else (None, entry)


def _latest(time_ms: int, pair: Iterable[Entry | None]) -> int:
    return max([time_ms, *(entry[0] for entry in pair if entry)])
