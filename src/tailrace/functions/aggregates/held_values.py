"""Each key's readings as a step function of time, for TIME_WEIGHTED_AVG.

Areas are exact integers. So the difference of two running areas owes nothing to the values
before them, however large, and a result never depends on what was asked or forgotten earlier.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, MutableMapping
from itertools import accumulate
from math import inf, nan
from operator import mul, sub
from typing import Any

# Infinities are counted in two fields of bits above any finite area. NaN counts in both.
_FIELD = 1 << 66
_ABOVE_FINITE = _FIELD << 1024
_ABOVE_FINITE_BITS = _ABOVE_FINITE.bit_length() - 1
_USUAL_UNIT = 1 << 96
_USUAL_SCALE = float(_USUAL_UNIT)
_MIN_ADDS_PER_SWEEP = 1024
_FEWEST_FOR_RUNNING_AREAS = 32

# An aggregate's template, which saves the call for a point that comes after its key's last.
ADD = """\
{t} = {history}.steps.get({key})
if {t} is not None and {time} > {t}.times[-1]:
    {history}.adds_to_sweep -= 1
    {t}.times.append({time})
    {t}.values.append({0})
else:
    {history}.add({key}, {time}, {0})"""


class Steps:
    """One key's points in time order, and running areas over those last asked about."""

    __slots__ = ("_areas", "_base", "_unit", "times", "values")

    def __init__(self, time_ms: int, value: float) -> None:
        self.times = [time_ms]
        self.values = [value]
        self._base = 0
        self._areas: list[int] = []  # From point `_base` to itself and each later point.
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
            del self._areas[max(index - self._base, 0) :]

    def pop(self, time_ms: int) -> float | None:
        index = bisect_left(self.times, time_ms)
        if index == len(self.times) or self.times[index] != time_ms:
            return None
        del self.times[index], self._areas[max(index - self._base, 0) :]
        return self.values.pop(index)

    def drop_before(self, time_ms: int) -> None:
        """Drop the points before the one that is held at this time."""
        count = bisect_right(self.times, time_ms) - 1
        if count > 0:
            del self.times[:count], self.values[:count]
            if self._areas:
                del self._areas[: max(count - self._base, 0)]
                self._base = max(self._base - count, 0)

    def mean(self, first: int, start_ms: int, end_ms: int) -> float:
        """Return the mean over a span that starts while point `first` is held."""
        times, values = self.times, self.values
        last = bisect_right(times, end_ms) - 1
        if first == last:
            return values[first]
        if last - first < _FEWEST_FOR_RUNNING_AREAS:
            bounds = [start_ms, *times[first + 1 : last + 1], end_ms]
            widths = map(sub, bounds[1:], bounds)
            area = sum(map(mul, self._heights(values[first : last + 1]), widths))
        else:
            self._height(values[last])  # Settles the unit before any area is read.
            self._integrate(first, last)
            area = self._areas[last - self._base] - self._areas[first - self._base]
            area += self._height(values[last]) * (end_ms - times[last])
            area -= self._height(values[first]) * (start_ms - times[first])
        if area.bit_length() < _ABOVE_FINITE_BITS + self._unit.bit_length() - 1:
            return area / (self._unit * (end_ms - start_ms))
        ceiling = _ABOVE_FINITE * self._unit
        negative_ms, positive_ms = divmod((area + ceiling // 2) // ceiling, _FIELD)
        return nan if negative_ms and positive_ms else inf if positive_ms else -inf

    def _integrate(self, first: int, last: int) -> None:
        times, values, areas = self.times, self.values, self._areas
        if not self._base <= first < self._base + len(areas):
            self._base, areas[:] = first, [0]
        known = self._base + len(areas) - 1
        if known < last:
            heights = self._heights(values[known:last])
            widths = map(sub, times[known + 1 : last + 1], times[known:last])
            areas += accumulate(map(mul, heights, widths), initial=areas.pop())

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


class HeldValues:
    """The `History` of one query. A value is carried into windows that start within `hold_ms`."""

    __slots__ = ("_hold_ms", "_includes_end", "adds_to_sweep", "steps")

    def __init__(self, hold_ms: int, includes_end: bool) -> None:
        self.steps: MutableMapping[Hashable, Steps] = {}
        self._hold_ms = hold_ms
        self._includes_end = includes_end
        self.adds_to_sweep = _MIN_ADDS_PER_SWEEP

    def add(self, key: Hashable, time_ms: int, value: float) -> None:
        self.adds_to_sweep -= 1
        steps = self.steps.get(key)
        if steps is None:
            self.steps[key] = Steps(time_ms, value)
        else:
            steps.insert(time_ms, value)

    def pop(self, key: Hashable, time_ms: int) -> float | None:
        steps = self.steps.get(key)
        if steps is None:
            return None
        value = steps.pop(time_ms)
        if not steps.times:
            del self.steps[key]
        return value

    def mean(self, key: Hashable, start_ms: int | None, end_ms: int | None) -> float | None:
        steps = self.steps.get(key)
        if steps is None:
            return None
        times = steps.times
        if start_ms is None or end_ms is None:
            return steps.mean(0, times[0], times[-1])
        first = bisect_right(times, start_ms) - 1
        if first >= 0 and start_ms - times[first] <= self._hold_ms:
            return steps.mean(first, start_ms, end_ms)
        first += 1
        if first < len(times) and times[first] < end_ms + self._includes_end:
            return steps.mean(first, times[first], end_ms)
        return None

    def forget(self, before_ms: int) -> None:
        """Drop what `mean` can no longer reach, once enough was added to pay for the sweep."""
        if self.adds_to_sweep > 0:
            return
        kept = 0
        for key, steps in list(self.steps.items()):
            if steps.times[-1] < before_ms - self._hold_ms:
                del self.steps[key]
                continue
            if len(steps.times) > 1:
                self.steps[key].drop_before(before_ms)
            kept += len(steps.times)
        self.adds_to_sweep = max(kept, _MIN_ADDS_PER_SWEEP)

    def snapshot(self, before_ms: int) -> Iterator[object]:
        for key, steps in self.steps.items():
            if steps.times[-1] >= before_ms - self._hold_ms:
                held = max(bisect_right(steps.times, before_ms) - 1, 0)
                yield key, steps.times[held:], steps.values[held:]

    def pack(self, value: Steps) -> Any:
        return [value.times, value.values]

    def unpack(self, key: Hashable, data: Any) -> Steps:
        steps = Steps(0, 0)
        steps.times, steps.values = data
        return steps
