"""Aggregates for what machines report: counters that only rise, and states that last."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.held_values import HeldValues, held_aggregate
from tailrace.functions.aggregates.step_function import Steps
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import BIGINT, DOUBLE, INTEGER_RANGES


@aggregate(
    "counter NUMBER -> BIGINT or DOUBLE",
    examples={"INCREASE(v) where v = 100, 104, NULL, 3, 5": 9},
)
def increase(call: Call) -> AggregateFunction:
    """Return how much a counter has risen, by event time. A fall is a reset to zero.

    Each reading's rise over the one before counts in its own window, so the windows of a day add
    up to that day. A key's first reading has no rise, and nor has one after a gap as long as
    TIME_WEIGHTED_AVG carries a value. With no window, every reading is kept.
    """
    type_ = BIGINT if call.types[0] in INTEGER_RANGES else DOUBLE
    return held_aggregate(call, _Counters, "increase", type_, parameter=type_)


@aggregate("counter NUMBER -> DOUBLE", examples={"RATE(v) where v = 100, 104, NULL, 3, 5": 2.25})
def rate(call: Call) -> AggregateFunction:
    """Return INCREASE per second, from the reading before the window to its last one."""
    parameter = BIGINT if call.types[0] in INTEGER_RANGES else DOUBLE
    return held_aggregate(call, _Counters, "rate", DOUBLE, parameter=parameter)


@aggregate(
    "condition BOOLEAN -> BIGINT",
    "condition BOOLEAN, max_hold LITERAL INTERVAL -> BIGINT",
    examples={"DURATION_WHERE(v > 0) where v = 1, 1, 0, 1, 0": 3000},
)
def duration_where(call: Call) -> AggregateFunction:
    """Return the milliseconds of a window in which a condition held.

    A record's state lasts until the next record, across the edges of windows, as a value does in
    TIME_WEIGHTED_AVG. With max_hold it lasts no longer than that, so a silent machine does not
    count as running. To get a row for a window with no records, use FILL EMPTY.
    """
    return held_aggregate(call, HeldValues, "duration", BIGINT, parameter=None)


class _Readings(Steps):
    """One counter's readings, and the resets among those that have been looked at."""

    __slots__ = ("_known_ms", "_reset_times", "_resets")

    def __init__(self, time_ms: int, value: float) -> None:
        super().__init__(time_ms, value)
        self._known_ms = -1
        self._reset_times: list[int] = []  # Of each reading that is below the one before.
        self._resets: list[float] = []  # That one before.

    def insert(self, time_ms: int, value: float) -> None:
        super().insert(time_ms, value)
        self._doubt(time_ms)

    def pop(self, time_ms: int) -> float | None:
        self._doubt(time_ms)
        return super().pop(time_ms)

    def drop_before(self, time_ms: int) -> None:
        super().drop_before(time_ms)
        count = bisect_right(self._reset_times, self.times[0])
        del self._reset_times[:count], self._resets[:count]

    def rise(self, first: int, last: int) -> float:
        times, values = self.times, self.values
        for index in range(max(bisect_right(times, self._known_ms), 1), last + 1):
            if values[index] < values[index - 1]:
                self._reset_times.append(times[index])
                self._resets.append(values[index - 1])
        self._known_ms = max(self._known_ms, times[last])
        low, high = (bisect_right(self._reset_times, times[index]) for index in (first, last))
        return values[last] - values[first] + sum(self._resets[low:high])

    def _doubt(self, time_ms: int) -> None:
        kept = bisect_left(self._reset_times, time_ms)
        del self._reset_times[kept:], self._resets[kept:]
        self._known_ms = min(self._known_ms, time_ms - 1)


class _Counters(HeldValues):
    __slots__ = ()

    steps_type = _Readings

    def increase(self, key: Hashable, start_ms: int | None, end_ms: int | None, _: int) -> Any:
        found = self._readings(key, start_ms, end_ms)
        return found and found[0].rise(*found[1:])

    def rate(self, key: Hashable, start_ms: int | None, end_ms: int | None, _: int) -> float | None:
        found = self._readings(key, start_ms, end_ms)
        if found is None or found[1] == found[2]:
            return None
        readings, first, last = found
        return readings.rise(first, last) * 1000 / (readings.times[last] - readings.times[first])

    def _readings(
        self, key: Hashable, start_ms: int | None, end_ms: int | None
    ) -> tuple[_Readings, int, int] | None:
        """Return the reading before a window, or else its first one, and then its last one."""
        readings = self.steps.get(key)
        if not isinstance(readings, _Readings):
            return None
        times = readings.times
        if start_ms is None or end_ms is None:
            return readings, 0, len(times) - 1
        first, last = bisect_left(times, start_ms), bisect_left(times, end_ms + self._includes_end)
        if first == last:
            return None
        return (
            readings,
            first - (first > 0 and start_ms - times[first - 1] <= self._hold_ms),
            last - 1,
        )
