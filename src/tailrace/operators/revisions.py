"""REVISE FOR: tumbling and hopping windows that still take records for a time after they close.

A window closes, and is emitted, as any other does. Its groups then move to `rules.revisable`, which
is on disk in a data folder. Until stream time reaches end + grace + the REVISE time, a record for
it is added there, and the loop emits the group's new row at once. After that, a record is late.

Close listeners are told when a window closes, so that a rollup closes on time too. Those that drop
state wait `Window.revisable_ms` longer.
"""

from collections.abc import Iterable, Iterator
from heapq import heappop
from itertools import chain
from typing import Any

from tailrace.operators.base import FOREVER, Accumulator, Place
from tailrace.operators.state_store import StateStore
from tailrace.operators.timed import Rules
from tailrace.operators.windows import Groups, Overlapping, Windows


class Revised(Overlapping):
    """`groups` also lists closed windows: those that start before `first_open_ms`."""

    __slots__ = ("first_kept_ms",)

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.first_kept_ms = -FOREVER  # The start of the first window that can be revised.
        store.keep("revisions", self, "first_kept_ms")

    @property
    def is_mergeable(self) -> bool:
        return False

    def accumulators(self) -> Iterable[tuple[Place, Accumulator]]:
        return chain(
            super().accumulators(), () if self.key is not None else self.rules.closed_accumulators()
        )

    def snapshot(self) -> Iterator[object]:
        yield from super().snapshot()
        yield self.first_kept_ms
        if self.key is None:
            yield from self.rules.closed_snapshot()

    @property
    def memory_ms(self) -> int:
        return super().memory_ms + self.rules.window.revisable_ms

    def _is_late(self, pane_ms: int) -> bool:
        return pane_ms < self.first_kept_ms

    def _groups_at(self, start_ms: int) -> list[tuple[int, int, Groups]]:
        grid, targets = self.rules.grid, []
        window_ms = max(grid.first_over(start_ms), self.first_kept_ms)
        while window_ms <= start_ms:
            if window_ms < self.first_open_ms:
                groups = self.rules.revisable.at(window_ms)
            else:
                groups = Windows._groups_at(self, window_ms)
            targets.append((window_ms, grid.end(window_ms), groups))
            window_ms = grid.after(window_ms)
        return targets

    def _close_by(self, time_ms: int) -> None:
        super()._close_by(time_ms)
        self._expire_by(time_ms)

    def finish(self) -> None:
        super().finish()
        if self.first_open_ms > -FOREVER:  # Count from the time that would have closed them.
            grid = self.rules.grid
            self._expire_by(grid.end(grid.floor(self.first_open_ms - 1)) + self.rules.grace_ms)

    def _expire_by(self, time_ms: int) -> None:
        rules, grid = self.rules, self.rules.grid
        wait_ms = rules.grace_ms + (rules.window.revise_ms or 0)
        self.first_kept_ms = max(self.first_kept_ms, grid.first_over(time_ms - wait_ms))
        self.due_ms = min(
            grid.end(self.first_open_ms) + rules.grace_ms, grid.end(self.first_kept_ms) + wait_ms
        )
        if self.key is None:  # Keys share the series, so `PerKey` drops from it.
            rules.revisable.drop_before(self.first_kept_ms)
            rules.revisable.release_before(self.first_open_ms)

    def _take(self, start_ms: int, end_ms: int, next_ms: int) -> Groups:
        if start_ms not in self.open:
            return {}
        groups = self.store.take(self.open.pop(heappop(self.starts)))
        self.rules.revisable.at(start_ms).update(groups.items())
        return groups
