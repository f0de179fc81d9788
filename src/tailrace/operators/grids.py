"""Where tumbling and hopping windows start and end.

A window is [start, end) and is named by its start. A *pane* is a span in which every time belongs
to the same windows.
"""

from datetime import datetime, tzinfo
from functools import lru_cache

from tailrace.model.calendar import month_of, month_start_ms
from tailrace.model.instants import find_zone, local_to_instant
from tailrace.model.windows import DAY_MS, Window
from tailrace.operators.base import FOREVER

_CYCLE_MS = 146_097 * DAY_MS  # 400 years.
_HOUR_MS = 3_600_000


class Grid:
    """Windows of a fixed length, which start at multiples of the advance plus the offset."""

    def __init__(self, window: Window) -> None:
        self.size_ms = window.size_ms
        self.advance_ms = window.advance_ms
        self.offset_ms = window.offset_ms % window.advance_ms
        self.overlaps = window.size_ms != window.advance_ms
        # As in ksqlDB, no window starts before 1970, unless an offset leaves no choice.
        self.earliest_ms = -FOREVER if self.offset_ms else 0

    def floor(self, time_ms: int) -> int:
        """Return the last window that starts at or before a time."""
        return time_ms - (time_ms - self.offset_ms) % self.advance_ms

    def after(self, start_ms: int) -> int:
        return start_ms + self.advance_ms

    def end(self, start_ms: int) -> int:
        return start_ms + self.size_ms

    def first_over(self, time_ms: int) -> int:
        """Return the first window that ends after a time."""
        return max(self.floor(time_ms - self.size_ms) + self.advance_ms, self.earliest_ms)

    def pane(self, time_ms: int) -> tuple[int, int]:
        low_ms = self.floor(time_ms)
        high_ms = self.after(low_ms)
        if not self.overlaps:
            return low_ms, high_ms
        first_ms = self.first_over(time_ms)
        last_end_ms = self.end(self.floor(first_ms - 1))
        low_ms = last_end_ms if low_ms < last_end_ms <= time_ms else low_ms
        return low_ms, min(high_ms, self.end(first_ms))


class ZonedGrid(Grid):
    """Windows that start when a zone's wall clock reads a multiple of the advance.

    A start that the clock skips moves to the moment of the jump. One that the clock shows twice
    counts twice for windows of up to an hour, and once for longer ones, which then last longer.
    """

    def __init__(self, window: Window, zone: tzinfo) -> None:
        super().__init__(window)
        self._zone = zone
        self._floor = lru_cache(maxsize=256)(self._find_floor)
        self._after = lru_cache(maxsize=256)(self._find_after)

    def floor(self, time_ms: int) -> int:
        shift_ms = self._shift_ms(time_ms)
        start_ms = super().floor(time_ms + shift_ms) - shift_ms
        if self.advance_ms <= _HOUR_MS and self._shift_ms(start_ms) == shift_ms:
            return start_ms
        return self._floor(time_ms)

    def after(self, start_ms: int) -> int:
        return self._after(start_ms)

    def end(self, start_ms: int) -> int:
        if not self.overlaps:
            return self.after(start_ms)
        if self.advance_ms <= _HOUR_MS:
            return start_ms + self.size_ms
        # The window ends when the local clock first shows its nominal start plus the size.
        shift_ms = self._shift_ms(start_ms)
        mark_ms = super().floor(start_ms + shift_ms) + self.size_ms
        before_ms, after_ms = (self._shift_ms(mark_ms - shift_ms + way * DAY_MS) for way in (-1, 1))
        for own_ms in (before_ms, after_ms):
            if self._shift_ms(mark_ms - own_ms) == own_ms:
                return mark_ms - own_ms
        return self._jump_ms(mark_ms - after_ms, mark_ms - before_ms)

    def first_over(self, time_ms: int) -> int:
        if not self.overlaps:
            return self.floor(time_ms)
        start_ms = self.floor(time_ms - self.size_ms)
        while self.end(earlier_ms := self.floor(start_ms - 1)) > time_ms:
            start_ms = earlier_ms
        while self.end(start_ms) <= time_ms:
            start_ms = self.after(start_ms)
        return start_ms

    def _local(self, time_ms: int) -> datetime:
        """Return a time in the zone.

        A bound may lie outside the years that datetime can hold. The calendar repeats every 400
        years, so such a time is moved by whole cycles.
        """
        if time_ms >= 3 * _CYCLE_MS:
            time_ms = 2 * _CYCLE_MS + time_ms % _CYCLE_MS
        return datetime.fromtimestamp(max(time_ms, -_CYCLE_MS) // 1000, self._zone)

    def _shift_ms(self, time_ms: int) -> int:
        shift = self._local(time_ms).utcoffset()
        assert shift is not None
        return int(shift.total_seconds()) * 1000

    def _find_floor(self, time_ms: int) -> int:
        shift_ms = self._shift_ms(time_ms)
        start_ms = super().floor(time_ms + shift_ms) - shift_ms
        if self._shift_ms(start_ms) == shift_ms:
            repeated = self.advance_ms > _HOUR_MS and self._local(start_ms).fold
            return self.floor(start_ms - 1) if repeated else start_ms
        jump_ms = self._jump_ms(start_ms, time_ms)
        skipped = start_ms + shift_ms >= jump_ms + self._shift_ms(jump_ms - 1)
        return jump_ms if skipped else self.floor(jump_ms - 1)

    def _jump_ms(self, before_ms: int, since_ms: int) -> int:
        """Return the moment between two times at which the zone's offset changed."""
        shift_ms = self._shift_ms(since_ms)
        while since_ms - before_ms > 1:
            middle_ms = (before_ms + since_ms) // 2
            if self._shift_ms(middle_ms) == shift_ms:
                since_ms = middle_ms
            else:
                before_ms = middle_ms
        return since_ms

    def _find_after(self, start_ms: int) -> int:
        probe_ms = start_ms + self.advance_ms
        while (next_ms := self.floor(probe_ms)) <= start_ms:
            probe_ms += min(self.advance_ms, _HOUR_MS)
        while (earlier_ms := self.floor(next_ms - 1)) > start_ms:
            next_ms = earlier_ms
        return next_ms


class MonthGrid(Grid):
    """Tumbling windows of calendar months, counted from January 1970 in a zone."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.offset_ms, self.earliest_ms = window.offset_ms, -FOREVER
        self._months, self._zone = window.months, find_zone(window.timezone or "UTC")
        self._start = lru_cache(maxsize=256)(self._find_start)

    def floor(self, time_ms: int) -> int:
        return self._start(self._number(time_ms))

    def after(self, start_ms: int) -> int:
        return self._start(self._number(start_ms) + 1)

    end, first_over = after, floor

    def _number(self, time_ms: int) -> int:
        number = month_of(time_ms - self.offset_ms) // self._months  # A zone moves it by 1 at most.
        return number + (self._start(number + 1) <= time_ms) - (time_ms < self._start(number))

    def _find_start(self, number: int) -> int:
        return local_to_instant(month_start_ms(number * self._months) + self.offset_ms, self._zone)


def grid_of(window: Window) -> Grid:
    if window.months:
        return MonthGrid(window)
    if window.timezone is None:
        return Grid(window)
    return ZonedGrid(window, find_zone(window.timezone))
