"""Stream-stream joins, and the rows of an outer join that wait for a match.

The loop does the matching, with the rows that each of the `join_sides` has stored.
"""

from bisect import insort_left
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from tailrace.model.keys import rank
from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.join_sides import Side
from tailrace.operators.state_store import StateStore
from tailrace.operators.stored_rows import TIME, Entry
from tailrace.operators.timers import Timers

_SEARCHES_PER_WAIT = 4
_FIRST = itemgetter(0)


class StreamJoiner(Operator):
    """Both sides. With GRACE, an outer join holds unmatched rows until no match can come.

    An outer row closes when stream time, over both sides, passes its time + forward + grace. Its
    NULL row is written then if it has no match, so from then on the loop lets nothing match it.
    The exception is a row that had closed before it arrived, which ksqlDB still lets match.

    With no GRACE, only the rows of files are held, and a row can match even after it has closed.
    """

    def __init__(
        self, left: Side, right: Side, grace_ms: int, idle_timeout_ms: int | None, store: StateStore
    ) -> None:
        self.idle_timeout_ms = idle_timeout_ms
        self.seen_at_ms = 0  # When the last record came. The loop only keeps it under IDLE TIMEOUT.
        if idle_timeout_ms is not None:
            store.keep("idle", self, "seen_at_ms")
        self.left = left
        self.right = right
        left.other, right.other = right, left
        self.grace_ms = grace_ms
        # The stream time of both sides. The loop updates it only if unmatched rows are held.
        self.time_ms = -1
        self.due_ms = -1  # No held row leaves until time has passed this.
        self._sides = left, right
        store.keep("join", self, "time_ms")

    def advance(self, time_ms: int) -> None:
        self.time_ms = time_ms
        if time_ms > self.due_ms:
            self.release(time_ms)

    def catch_up(self, left_ms: int, right_ms: int) -> None:
        """Move on to the times of earlier rows, which could not move stream time when they came."""
        if left_ms > self.left.newest_ms:
            self.left.newest_ms = left_ms
        if right_ms > self.right.newest_ms:
            self.right.newest_ms = right_ms
        if (time_ms := left_ms if left_ms > right_ms else right_ms) > self.time_ms:
            self.advance(time_ms)

    def idle(self, now_ms: int) -> int:
        """After a silence, stream time is the newest time of both sides plus the silence."""
        timeout_ms, newest_ms = self.idle_timeout_ms, max(self.left.newest_ms, self.right.newest_ms)
        if timeout_ms is None:
            return FOREVER
        if newest_ms < 0:
            return now_ms + timeout_ms
        silence_ms = now_ms - self.seen_at_ms
        if silence_ms < timeout_ms:
            return self.seen_at_ms + timeout_ms
        self.advance(max(self.time_ms, newest_ms + silence_ms))
        return now_ms + max(1, min(timeout_ms, self._next_ms() + 1 - newest_ms - silence_ms))

    def recheck(self) -> None:
        self.left.due_ms = self.right.due_ms = -1

    def hold(self, side: Side, key: Any, entry: Entry) -> None:
        due_ms = entry.time_ms + side.forward_ms + self.grace_ms
        if due_ms < self.time_ms:
            place = key, entry.time_ms
            side.overdue[place] = [*side.overdue.get(place, ()), entry]
            side.pad(entry)
        else:
            self._wait(side, key, entry, due_ms)
            self.due_ms = min(self.due_ms, due_ms)

    def release(self, time_ms: int) -> None:
        """Emit the held rows that were due before a time, by their due time, side and key."""
        raise NotImplementedError

    def finish(self) -> None:
        """Move stream time on until every held row has closed."""
        for side in self._sides:
            times = chain(map(TIME, side.unmatched), (time_ms for _, time_ms in side.waiting))
            if (last_ms := max(times, default=None)) is not None:
                self.time_ms = max(self.time_ms, last_ms + side.forward_ms + self.grace_ms + 1)
        self.release(self.time_ms)

    def snapshot(self) -> Iterator[object]:
        yield self.time_ms
        for is_left, side in ((True, self.left), (False, self.right)):
            yield is_left, side.newest_ms
            floor_ms = side.newest_ms - side.keep_ms
            yield from ((is_left, row) for row in side.recent.items() if row[1].time_ms >= floor_ms)
            yield from ((is_left, None, row) for row in side.unmatched.items())
            for place, entries in side.waiting.items():
                yield is_left, None, place, entries
            for place, entries in side.overdue.items():
                if place[1] >= side.newest_ms - side.keep_ms:
                    yield is_left, None, None, place, entries

    @property
    def memory_ms(self) -> int:
        return self.left.keep_ms

    def _wait(self, side: Side, key: Any, entry: Entry, due_ms: int) -> None:
        raise NotImplementedError

    def _next_ms(self) -> int:
        return self.due_ms


class JoinerOnDisk(StreamJoiner):
    """Each held row has a timer, as those can leave memory."""

    def __init__(
        self, left: Side, right: Side, grace_ms: int, idle_timeout_ms: int | None, store: StateStore
    ) -> None:
        super().__init__(left, right, grace_ms, idle_timeout_ms, store)
        # Whether the row is the right side's, and its key in that side's `waiting`.
        self._timers: Timers[tuple[bool, tuple[Any, int]]] = store.timers()
        for side in self._sides:
            wait_ms = side.forward_ms + grace_ms
            for place in side.waiting:
                self._timers.add(place[1] + wait_ms, (side is right, place))
            for entry, key in side.unmatched.items():  # The state has just left memory.
                self._wait(side, key, entry, entry.time_ms + wait_ms)
            side.unmatched.clear()
        self.due_ms = self._timers.next_ms

    def release(self, time_ms: int) -> None:
        for _, places in self._timers.before(time_ms):
            for is_right, place in places:
                for entry in (side := self._sides[is_right]).waiting.pop(place, ()):
                    _pad_held(side, entry)
        self.due_ms = self._timers.next_ms

    def _wait(self, side: Side, key: Any, entry: Entry, due_ms: int) -> None:
        if (place := (key, entry.time_ms)) in side.waiting:
            side.waiting[place].append(entry)
        else:
            side.waiting[place] = [entry]
            self._timers.add(due_ms, (side is self.right, place))


class JoinerInMemory(StreamJoiner):
    """Most held rows find a match, so a row gets no timer until it is nearly due.

    Now and then the held rows are searched for those that are due before some *horizon*.
    """

    def __init__(
        self, left: Side, right: Side, grace_ms: int, idle_timeout_ms: int | None, store: StateStore
    ) -> None:
        super().__init__(left, right, grace_ms, idle_timeout_ms, store)
        # The rows that are due before the horizon, the next one last. The due time is negated.
        self._soon: list[tuple[int, Side, Entry]] = []
        self._horizon_ms = -1
        wait_ms = min(left.forward_ms, right.forward_ms) + grace_ms
        self._step_ms = self._shortest_step_ms = max(wait_ms // _SEARCHES_PER_WAIT, 1)

    def release(self, time_ms: int) -> None:
        if time_ms > self._horizon_ms:
            self._search(time_ms + self._step_ms)
        soon = self._soon
        while soon:
            negated_ms, side, entry = soon[-1]
            if entry not in side.unmatched:
                del soon[-1]
            elif -negated_ms >= time_ms:
                self.due_ms = -negated_ms
                return
            elif len(soon) > 1 and soon[-2][0] == negated_ms:
                self._release_together(negated_ms)
            else:
                del soon[-1], side.unmatched[entry]
                _pad_held(side, entry)
        self.due_ms = self._horizon_ms

    def _release_together(self, negated_ms: int) -> None:
        soon, rows = self._soon, []
        while soon and soon[-1][0] == negated_ms:
            _, side, entry = soon.pop()
            if entry in side.unmatched:
                rows.append(((side is self.right, rank(side.unmatched.pop(entry))), side, entry))
        for _, side, entry in sorted(rows, key=_FIRST):
            _pad_held(side, entry)

    def _search(self, horizon_ms: int) -> None:
        self._soon, self._horizon_ms = [], horizon_ms
        for side in self._sides:
            wait_ms = side.forward_ms + self.grace_ms
            side.unhurried_ms = limit_ms = horizon_ms - wait_ms
            due = [entry for entry in reversed(side.unmatched) if entry.time_ms < limit_ms]
            self._soon += [(-wait_ms - entry.time_ms, side, entry) for entry in due]
        self._soon.sort(key=_FIRST)
        # It searches less often if most rows are far from due, as those ahead of the clock are.
        is_wasted = len(self._soon) < (len(self.left.unmatched) + len(self.right.unmatched)) // 16
        step_ms = self._step_ms * 2 if is_wasted else self._step_ms // 2
        self._step_ms = max(step_ms, self._shortest_step_ms)

    def _wait(self, side: Side, key: Any, entry: Entry, due_ms: int) -> None:
        side.unmatched[entry] = key
        if due_ms < self._horizon_ms:
            insort_left(self._soon, (-due_ms, side, entry), key=_FIRST)

    def _next_ms(self) -> int:
        return self.due_ms if self.left.unmatched or self.right.unmatched else FOREVER


def _pad_held(side: Side, entry: Entry) -> None:
    context = side.guard.context
    outer, context.held_row = context.held_row, entry
    side.pad(entry)
    context.held_row = outer
