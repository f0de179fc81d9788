"""Puts a stream's rows in time order for OVER.

With a GRACE PERIOD, a row waits until stream time has passed its own time plus the grace. With
none, a live row does not wait. A file's rows are sorted already, and wait at most for their peers.

A row that is older than the last that its partition has taken is late. It is counted, and passed on
with NULL for each result. As in LAG, a live row counts as no newer than the clock, and
is logged as `ahead` if that moves it by much.
"""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from msgspec import Struct

from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.guard import USUAL_LEAD_MS, TimestampGuard
from tailrace.operators.over import Over
from tailrace.operators.state_store import StateStore

# A row's sort key, which starts with its time; its partition; its time and arguments; its values.
Row = tuple[Any, Any, Any, Any]


class Waits(Struct, frozen=True):
    """For how long rows wait, in stream time. With None they do not, and with 0 only for peers."""

    live_ms: int | None
    file_ms: int | None
    idle_timeout_ms: int | None


class Reordering(Operator):
    """Holds the rows that wait, and gives them to `over` in order."""

    over: Over
    emit_late: Callable[[int, Any], None]  # Takes a row's time and its values.

    def __init__(self, waits: Waits, guard: TimestampGuard, store: StateStore) -> None:
        self.waits, self.guard, self._context = waits, guard, guard.context
        self._rows = store.map("rows")  # A list for each time.
        self.timers = store.timers()
        for time_ms in self._rows:
            self.timers.add(time_ms, time_ms)
        self.stream_time_ms = self.newest_ms = -1
        self.seen_at_ms = 0
        store.keep("time", self, "stream_time_ms", "newest_ms", "seen_at_ms")

    def take(self, time_ms: int, row: Row) -> None:
        context, guard = self._context, self.guard
        if (reached_ms := guard.reached(time_ms)) < 0:
            guard.early(time_ms)
            return
        wait_ms = self.waits.live_ms if context.is_live else self.waits.file_ms
        self.over.current = row[2]
        if wait_ms is None:
            if self.timers.next_ms < FOREVER:  # These are a file's last rows.
                self.release(FOREVER)
            if time_ms > reached_ms:
                guard.check_order(time_ms, "OVER")
            self._push(time_ms, reached_ms, [row])
            self.over.current = None
            return
        if (rows := self._rows.get(time_ms)) is None:
            self._rows[time_ms] = [row]
            self.timers.add(time_ms, time_ms)
        else:
            rows.append(row)
        self.newest_ms, self.seen_at_ms = max(self.newest_ms, reached_ms), context.steady_ms
        self._advance(reached_ms, wait_ms)
        self.over.current = None

    def advance(self, time_ms: int) -> None:
        """Move stream time with no row, as the watermark of other Kafka partitions does."""
        if self.waits.live_ms is not None:
            self._advance(time_ms, self.waits.live_ms)

    def catch_up(self, time_ms: int) -> None:
        """Move on to the time of an earlier row, which could not move stream time when it came."""
        self.newest_ms = max(self.newest_ms, time_ms)
        if (
            wait_ms := self.waits.live_ms if self._context.is_live else self.waits.file_ms
        ) is not None:
            self._advance(time_ms, wait_ms)

    def _advance(self, time_ms: int, wait_ms: int) -> None:
        self.stream_time_ms = max(self.stream_time_ms, time_ms)
        if self.timers.next_ms < self.stream_time_ms - wait_ms:
            self.release(self.stream_time_ms - wait_ms)

    def release(self, before_ms: int) -> None:
        """Pass on the rows that are older than a time."""
        for time_ms, _ in self.timers.before(before_ms):
            self._push(time_ms, time_ms, sorted(self._rows.pop(time_ms), key=itemgetter(0)))

    def _push(self, time_ms: int, reached_ms: int, rows: list[Row]) -> None:
        """Give `over` the rows of one time, and then have it emit them."""
        over, taken = self.over, []
        # A time that is far ahead would empty a RANGE frame, and then stay in it for too long.
        value = time_ms if time_ms - reached_ms <= USUAL_LEAD_MS else reached_ms
        for order, key, data, values in rows:
            partition = over.partition(key)
            if time_ms < partition.time_ms and time_ms == reached_ms:
                self.guard.late(time_ms, "OVER had gone past it, so its results are NULL")
                self.emit_late(data[0], values)
                continue
            partition.time_ms = reached_ms
            over.push(partition, order, max(value, partition.newest[2]), data, values)
            taken.append((partition, key))
        for partition, key in taken:
            over.release(partition, key, True)

    def idle(self, now_ms: int) -> int:
        if (timeout_ms := self.waits.idle_timeout_ms) is None:
            return FOREVER
        if self.newest_ms >= 0 and (silence_ms := now_ms - self.seen_at_ms) >= timeout_ms:
            self.advance(self.newest_ms + silence_ms)
        return now_ms + timeout_ms

    def finish(self) -> None:
        self.release(FOREVER)

    def snapshot(self) -> Iterable[object]:
        return [self.stream_time_ms, *self._rows.items()]
