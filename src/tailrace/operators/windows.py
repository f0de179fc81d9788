"""Tumbling and hopping windows: which ones a record enters, and when each closes.

A window [start, end) closes when stream time reaches end + grace. A record is late if all of its
windows have closed.

Most records fall in the same pane as the one before, and close no window. [low_ms, high_ms) is the
span of times for which that holds, and the loop calls `locate` only for a time outside it. So
stream time itself is not stored. `first_open_ms` records how far it has closed windows.

The exception is a result that carries values up to stream time. It changes without a record of its
own, so under EMIT CHANGES a window's groups are emitted again when it ends and when it closes.
"""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import repeat
from typing import Any

from tailrace.operators.base import FOREVER, Accumulator, Place
from tailrace.operators.guard import USUAL_LEAD_MS
from tailrace.operators.map_series import stable_items
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.operators.rollups import has_children
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.timed import Rules, Timed

Groups = Map


class Windows(Timed, PartialAggregate):
    """Keeps the groups of each window. After `locate`, a record goes into `groups`."""

    __slots__ = (
        "first_open_ms",
        "groups",
        "high_ms",
        "known",
        "low_ms",
        "open",
        "starts",
        "stream_time_ms",
    )

    def __init__(self, rules: Rules, store: StateStore, key: Any = None) -> None:
        super().__init__(rules, store, key)
        self.due_ms = rules.grace_ms
        self.first_open_ms = -FOREVER
        store.keep("windows", self, "due_ms", "first_open_ms")
        self.stream_time_ms = -1  # Only kept if `rules.carries`. Within a pane, the loop moves it.
        if rules.carries:
            store.keep("stream time", self, "stream_time_ms")
        self.starts = store.numbers("groups")  # The keys of `open`, as a heap.
        if runs := store.runs():
            self.starts = sorted({*self.starts, *runs})
        self.open = {start_ms: store.map("groups", start_ms) for start_ms in self.starts}
        # For FILL EMPTY: the end of each key's last window that had rows.
        self.known = store.map("known", in_place=False)
        self.low_ms = self.high_ms = 0
        self.groups: Any = None

    def locate(self, time_ms: int) -> bool:
        """Make a record's pane the current one, or log the record and return False."""
        rules = self.rules
        guard = rules.guard
        if (reached_ms := guard.reached(time_ms)) < 0 and time_ms > guard.horizon_ms:
            guard.early(time_ms)
            return False
        limit_ms = guard.horizon_ms + 1
        if guard.may_warn:  # It must see the records that are ahead, to count them.
            limit_ms = min(limit_ms, guard.cap_ms + USUAL_LEAD_MS)
        if rules.carries:
            self._carry_to(reached_ms)
        if not rules.driven:
            if reached_ms >= self.due_ms:
                self.advance(reached_ms)
            if self.due_ms < limit_ms:
                limit_ms = self.due_ms
        low_ms, high_ms = rules.grid.pane(time_ms)
        if self._is_late(low_ms):
            guard.late(time_ms)
            return False
        self.groups = self._groups_at(low_ms)
        self.low_ms, self.high_ms = low_ms, high_ms if high_ms < limit_ms else limit_ms
        return True

    def advance(self, time_ms: int) -> None:
        if self.rules.carries:
            self._carry_to(time_ms)
        if time_ms >= self.due_ms:
            self._close_by(time_ms)

    def recheck(self) -> None:
        self.low_ms = self.high_ms = 0

    def held_until_ms(self) -> int:
        if not self.open:
            return FOREVER
        start_ms = max(self._first_used_ms(), self.first_open_ms)
        return self.rules.grid.end(start_ms) + self.rules.grace_ms

    def finish(self) -> None:
        if self.open:
            grid = self.rules.grid
            self._close_before(grid.after(grid.floor(max(self.open))))

    def rewind(self) -> bool:
        if type(self) is not Windows or self.open or self.known:
            return False
        self.due_ms, self.first_open_ms = self.rules.grace_ms, -FOREVER
        self.low_ms = self.high_ms = self.seen_at_ms = 0
        self.groups, self.newest_ms, self.stream_time_ms = None, -1, -1
        return True

    @property
    def is_mergeable(self) -> bool:
        rules = self.rules
        return rules.final and rules.grace_ms >= FOREVER and rules.splits

    @property
    def takes_runs(self) -> bool:
        is_plain = type(self) is Windows and self.rules.window.fill_for_ms is None
        return is_plain and self.is_mergeable and self.rules.merges_exactly

    def parts(self) -> dict[int, Groups]:
        return self.open

    def part_at(self, start_ms: int) -> Groups:
        groups: Groups = Windows._groups_at(self, start_ms)
        return groups

    def merge_group(self, own: Accumulator, later: Accumulator) -> None:
        self.rules.merge(own, later)

    def window_at(self, start_ms: int) -> tuple[int, Groups | None]:
        """Return a window's end, and its groups if it can still change."""
        groups = self.open.get(start_ms)
        closed = self.rules.revisable
        return self.rules.grid.end(start_ms), closed.get(start_ms) if groups is None else groups

    def accumulators(self) -> Iterable[tuple[Place, Accumulator]]:
        return self.rules.accumulators_in(self.open.items())

    def snapshot(self) -> Iterator[object]:
        yield self.first_open_ms, self.stream_time_ms
        yield from self.known.items()
        for start_ms, groups in self.open.items():
            yield from zip(repeat(start_ms), groups.items())

    def _groups_at(self, start_ms: int) -> Any:
        groups = self.open.get(start_ms)
        if groups is None:
            groups = self.open[start_ms] = self.store.map("groups", start_ms)
            heappush(self.starts, start_ms)
        return groups

    def _carry_to(self, time_ms: int) -> None:
        """Move stream time. Under EMIT CHANGES, emit the groups of the windows that this ends."""
        before_ms, grid = self.stream_time_ms, self.rules.grid
        if time_ms <= before_ms:
            return
        self.stream_time_ms = time_ms
        if self.rules.final or not self.open:
            return
        starts, start_ms = [], grid.first_over(before_ms)
        if time_ms - start_ms > len(self.open) * grid.advance_ms + grid.size_ms:  # A long jump.
            starts = sorted(each for each in self.open if start_ms <= each)
        else:
            while grid.end(start_ms) <= time_ms:
                starts.append(start_ms)
                start_ms = grid.after(start_ms)
        for start_ms in starts:
            if (end_ms := grid.end(start_ms)) <= time_ms and start_ms in self.open:
                self._emit_groups(start_ms, end_ms, self.open[start_ms])

    def _is_late(self, pane_ms: int) -> bool:
        return pane_ms < self.first_open_ms

    def _close_by(self, time_ms: int) -> None:
        self._close_before(self.rules.grid.first_over(time_ms - self.rules.grace_ms))

    def _close_before(self, limit_ms: int) -> None:
        grid = self.rules.grid
        start_ms = self.first_open_ms
        limit_ms = max(limit_ms, start_ms)  # The state may be from a shorter wait.
        if self.rules.before_closing is not None:
            self.rules.before_closing(limit_ms)
        while start_ms < limit_ms:
            if not self.known:  # Nothing to fill, so jump to the next window that has rows.
                used_ms = self._first_used_ms() if self.open else limit_ms
                if used_ms > start_ms:
                    start_ms = used_ms
                if start_ms >= limit_ms:
                    break
            end_ms, next_ms = grid.end(start_ms), grid.after(start_ms)
            self._emit(start_ms, end_ms, groups := self._take(start_ms, end_ms, next_ms))
            self.store.drop(groups)
            start_ms = next_ms
            if start_ms < limit_ms:
                self.notify_closed(start_ms)
        self.first_open_ms = limit_ms
        self.due_ms = grid.end(limit_ms) + self.rules.grace_ms
        self.low_ms = self.high_ms = 0
        self.notify_closed(limit_ms)

    def _first_used_ms(self) -> int:
        return self.starts[0]

    def _take(self, start_ms: int, end_ms: int, next_ms: int) -> Groups:
        """Return the groups of a closing window, and drop what later windows do not need."""
        if start_ms not in self.open:
            return {}
        groups = self.open.pop(heappop(self.starts))
        if self.rules.final or self.rules.carries or self.rules.window.fill_for_ms is not None:
            return self.store.take(groups)
        self.store.drop(groups)
        return {}

    def _emit(self, start_ms: int, end_ms: int, groups: Groups) -> None:
        rules = self.rules
        emits_all = rules.final or rules.carries
        if rules.window.fill_for_ms is None:
            if emits_all:
                self._emit_groups(start_ms, end_ms, groups)
            return
        floor_ms, known = start_ms - rules.window.fill_for_ms, self.known
        for key, last_ms in stable_items(known):
            if last_ms <= floor_ms:
                del known[key]

        def has_rows(group: Accumulator | None) -> bool:
            """A rollup's group is empty again if all of its children have been deleted."""
            return group is not None and (not rules.replaces or has_children(group))

        used = (key for key, each in groups.items() if has_rows(each)) if rules.replaces else groups
        known.update(zip(used, repeat(end_ms)))
        empty = (key for key in known if not has_rows(groups.get(key)))
        rules.stream_time_ms = self.stream_time_ms
        keys = self.store.in_order(known if emits_all else empty)
        rules.emit((start_ms, end_ms, key, groups.get(key)) for key in keys)

    def _emit_groups(self, start_ms: int, end_ms: int, groups: Groups) -> None:
        rules = self.rules
        rules.stream_time_ms = self.stream_time_ms
        if self.key is None:
            for keys, accumulators in self.store.last_pages(groups, start_ms):
                rules.emit(zip(repeat(start_ms), repeat(end_ms), keys, accumulators))
        elif groups:
            rules.emit([(start_ms, end_ms, self.key, groups.get(self.key))])


class Overlapping(Windows):
    """Hopping windows, updated one by one: `groups` lists (start, end, groups) for each."""

    __slots__ = ()

    has_many_targets = True

    def _groups_at(self, start_ms: int) -> list[tuple[int, int, Groups]]:
        grid, targets = self.rules.grid, []
        window_ms = max(grid.first_over(start_ms), self.first_open_ms)
        while window_ms <= start_ms:
            targets.append((window_ms, grid.end(window_ms), super()._groups_at(window_ms)))
            window_ms = grid.after(window_ms)
        return targets
