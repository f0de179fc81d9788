"""One key's readings as a step function of time, for TIME_WEIGHTED_AVG.

Areas are exact integers. So the difference of two running areas owes nothing to the values
before them, however large, and a result never depends on what was asked or forgotten earlier.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, repeat
from math import inf, nan
from operator import mul, sub

# Infinities are counted in two fields of bits above any finite area. NaN counts in both.
_FIELD = 1 << 66
_ABOVE_FINITE = _FIELD << 1024
_ABOVE_FINITE_BITS = _ABOVE_FINITE.bit_length() - 1
_USUAL_UNIT = 1 << 96
_USUAL_SCALE = float(_USUAL_UNIT)
_FEWEST_FOR_RUNNING_AREAS = 32


class Steps:
    """One key's points in time order, and running areas over those last asked about."""

    __slots__ = ("_areas", "_base", "_held", "_unit", "times", "values")

    def __init__(self, time_ms: int, value: float) -> None:
        self.times = [time_ms]
        self.values = [value]
        self._base = 0
        self._areas: list[int] = []  # From point `_base` to itself and each later point.
        self._held: list[int] = []  # The same for time with a value, if holding is limited.
        self._unit = _USUAL_UNIT  # The area of 1 for 1 ms: a power of two that leaves no fraction.

    def insert(self, time_ms: int, value: float) -> None:
        index = bisect_left(self.times, time_ms)
        if index == len(self.times) or self.times[index] != time_ms:
            self.times.insert(index, time_ms)
            self.values.insert(index, value)
        elif self.values[index] == value:
            return
        self.values[index] = value
        if self._areas:
            kept = max(index - self._base, 0)
            del self._areas[kept:], self._held[kept:]

    def pop(self, time_ms: int) -> float | None:
        index = bisect_left(self.times, time_ms)
        if index == len(self.times) or self.times[index] != time_ms:
            return None
        kept = max(index - self._base, 0)
        del self.times[index], self._areas[kept:], self._held[kept:]
        return self.values.pop(index)

    def drop_before(self, time_ms: int) -> None:
        """Drop the points before the one that is held at this time."""
        count = bisect_right(self.times, time_ms) - 1
        if count > 0:
            del self.times[:count], self.values[:count]
            if self._areas:
                dropped = max(count - self._base, 0)
                del self._areas[:dropped], self._held[:dropped]
                self._base = max(self._base - count, 0)

    def mean(self, first: int, start_ms: int, end_ms: int, max_hold_ms: int | None) -> float:
        """Return the mean over a span that starts while point `first` is held."""
        last = bisect_right(self.times, end_ms) - 1
        if first == last:
            return self.values[first]
        area, held_ms = self._area(first, last, start_ms, end_ms, max_hold_ms)
        if area.bit_length() < _ABOVE_FINITE_BITS + self._unit.bit_length() - 1:
            return area / (self._unit * held_ms)
        ceiling = _ABOVE_FINITE * self._unit
        negative_ms, positive_ms = divmod((area + ceiling // 2) // ceiling, _FIELD)
        return nan if negative_ms and positive_ms else inf if positive_ms else -inf

    def whole_area(self, first: int, start_ms: int, end_ms: int, max_hold_ms: int | None) -> int:
        """Return the area over such a span, for values that are whole numbers."""
        last = bisect_right(self.times, end_ms) - 1
        return self._area(first, last, start_ms, end_ms, max_hold_ms)[0] // self._unit

    def _area(
        self, first: int, last: int, start_ms: int, end_ms: int, max_hold_ms: int | None
    ) -> tuple[int, int]:
        """Return the area in units, and for how long there was a value."""
        times, values = self.times, self.values
        # How long the first point is held before the span, and the last one within it.
        before_ms, tail_ms = start_ms - times[first], end_ms - times[last]
        if max_hold_ms is not None:
            tail_ms = min(tail_ms, max_hold_ms)
        if last - first < _FEWEST_FOR_RUNNING_AREAS:
            widths = [*self._widths(first, last, max_hold_ms), tail_ms]
            widths[0] -= before_ms
            area = sum(map(mul, self._heights(values[first : last + 1]), widths))
            held_ms = sum(widths)
        else:
            self._height(values[last])  # Settles the unit before any area is read.
            self._integrate(first, last, max_hold_ms)
            low, high = first - self._base, last - self._base
            area = self._areas[high] - self._areas[low]
            area += self._height(values[last]) * tail_ms - self._height(values[first]) * before_ms
            held_ms = end_ms - start_ms
            if max_hold_ms is not None:
                held_ms = self._held[high] - self._held[low] + tail_ms - before_ms
        return area, held_ms

    def _widths(self, first: int, last: int, max_hold_ms: int | None) -> Iterable[int]:
        """Return how long each point from `first` up to `last` is held."""
        times = self.times
        gaps = map(sub, times[first + 1 : last + 1], times[first:last])
        return gaps if max_hold_ms is None else map(min, gaps, repeat(max_hold_ms))

    def _integrate(self, first: int, last: int, max_hold_ms: int | None) -> None:
        values, areas = self.values, self._areas
        if not self._base <= first < self._base + len(areas):
            self._base, areas[:], self._held = first, [0], [0]
        known = self._base + len(areas) - 1
        if known < last:
            heights = self._heights(values[known:last])
            widths = self._widths(known, last, max_hold_ms)
            areas += accumulate(map(mul, heights, widths), initial=areas.pop())
            if max_hold_ms is not None:
                widths = self._widths(known, last, max_hold_ms)
                self._held += accumulate(widths, initial=self._held.pop())

    def _heights(self, values: list[float]) -> Iterator[int]:
        if self._unit == _USUAL_UNIT:
            scaled = [value * _USUAL_SCALE for value in values]
            if all(map(float.is_integer, scaled)):
                return map(float.__trunc__, scaled)
        for value in values:
            self._height(value)  # Settles the unit before any height is used.
        return map(self._height, values)

    def _height(self, value: float) -> int:
        """Return the value in units, making them finer first if it needs that."""
        try:
            numerator, denominator = value.as_integer_ratio()
        except (OverflowError, ValueError):
            fields = 1 if value > 0 else _FIELD if value < 0 else _FIELD + 1
            return fields * _ABOVE_FINITE * self._unit
        if denominator > self._unit:
            finer = denominator << 8
            self._areas[:] = [area * (finer // self._unit) for area in self._areas]
            self._unit = finer
        return numerator * (self._unit // denominator)
