"""EMIT CHANGES EVERY: a group that changes many times in an interval gives one row.

The loop only notes which groups have changed. Their rows are computed and emitted when the interval
has passed on the clock, before their window closes, and before a pull query reads the table. So the
last row of each group is the one that plain EMIT CHANGES would give, and only rows before it are
left out.

The keys are not stored, because that would cost a write for each. The starts of their windows are.
After a restart, every group of those windows is emitted again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from tailrace.operators.base import FOREVER, Accumulator, Context, Operator
from tailrace.operators.state_store import Map, StateStore

NO_WINDOW = 0  # Stands for the start, in an aggregate that has no window.
MOST_NOTED = 65_536  # For all windows of a record together. More are collected at once.
_MOST_KEYS = 262_144  # More are emitted early, so that memory stays bounded.

Row = tuple[int, int, Any, Accumulator]


class HeldUpdates(Operator):
    """The groups of one aggregate whose rows are yet to be emitted."""

    # These are set whenever the query is compiled.
    every_ms: int
    emit: Callable[[Iterable[Row]], None]
    window_at: Callable[[int], tuple[int, Map | None]]  # Returns a window's end and its groups.

    def __init__(self, context: Context, store: StateStore) -> None:
        # By window start: the key of each change since `collect`. The loop only appends to a list,
        # because a look into one more large dictionary for each row would miss the CPU's cache.
        self.noted = defaultdict[int, list[Any]](list)
        self._changed = defaultdict[int, dict[Any, None]](dict)
        self._context = context
        self._emitted_at_ms = -FOREVER
        self._whole: set[int] = set()  # The windows of which any group may have changed.
        store.keep("held", self, "starts")

    def collect(self) -> dict[int, dict[Any, None]]:
        """Return the changed keys by window start, in the order of their first change."""
        for start_ms, keys in self.noted.items():
            self._changed[start_ms] |= dict.fromkeys(keys)
        self.noted.clear()
        return self._changed

    @property
    def starts(self) -> list[int]:
        return sorted(self._whole.union(self._changed, self.noted))

    @starts.setter
    def starts(self, starts: list[int]) -> None:
        self._whole = set(starts)

    def holds_any(self, keys: Collection[Any] | None = None) -> bool:
        windows = self.collect().values()
        if keys is None or self._whole:
            return bool(self._whole or any(windows))
        return any(key in changed for changed in windows for key in keys)

    def write_again(self, start_ms: int, key: Any) -> None:
        self.noted[start_ms].append(key)

    def flush(self) -> None:
        """A data folder's files may end at any batch, so their rows wait for no clock."""
        if (changed := self.collect()) or self._whole:
            context = self._context
            is_due = not 0 <= context.wall_ms - self._emitted_at_ms < self.every_ms
            is_full = sum(map(len, changed.values())) > _MOST_KEYS
            if is_full or (not context.bounded and (is_due or not context.is_live)):
                self.release()

    def idle(self, now_ms: int) -> int:
        self.flush()
        return now_ms + self.every_ms

    def finish(self) -> None:
        self.release()

    def release(self, keys: Collection[Any] | None = None) -> None:
        """Emit the rows that are held: all of them, or those of some keys."""
        if keys is None or self._whole:
            self._emitted_at_ms = self._context.wall_ms
            self.release_before(FOREVER)
            return
        while self.holds_any(keys):  # One row can ask for another to be written again.
            for start_ms in sorted(self._changed):
                changed = self.collect()[start_ms]
                held = [key for key in keys if changed.pop(key, False) is None]
                self.emit(self._rows(start_ms, held))

    def release_before(self, limit_ms: int) -> None:
        """Emit the rows of the windows that start before a time, oldest first."""
        while starts := [start_ms for start_ms in self.starts if start_ms < limit_ms]:
            for start_ms in starts:
                keys = self.collect().pop(start_ms, ())
                self.emit(self._rows(start_ms, None if start_ms in self._whole else keys))
                self._whole.discard(start_ms)

    def snapshot(self) -> Iterable[object]:
        return [(start_ms, key) for start_ms, keys in self.collect().items() for key in keys]

    def _rows(self, start_ms: int, keys: Iterable[Any] | None) -> Iterator[Row]:
        end_ms, groups = self.window_at(start_ms)
        if groups is not None:
            for key in groups if keys is None else keys:
                if (acc := groups.get(key)) is not None:
                    yield start_ms, end_ms, key, acc
