"""What TIME_WEIGHTED_AVG and its like remember across windows: each key's recent readings."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, MutableMapping
from functools import partial
from typing import Any

from tailrace.functions.aggregates.definition import Call
from tailrace.functions.aggregates.step_function import Steps
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError
from tailrace.model.types import SqlType
from tailrace.model.windows import DAY_MS

_LEAST_HOLD_MS = 7 * DAY_MS
_MIN_ADDS_PER_SWEEP = 1024

# An aggregate's template, which saves the call for a point that comes after its key's last.
_ADD = """\
{t} = {history}.steps.get({key})
if {t} is not None and {time} > {t}.times[-1]:
    {history}.adds_to_sweep -= 1
    {t}.times.append({time})
    {t}.values.append({0})
else:
    {history}.add({key}, {time}, {0})"""


class HeldValues:
    """The `History` of one query.

    A value is carried into windows that start within `hold_ms` of it. If `max_hold_ms` is given it
    decides instead, and a value then also runs out inside a window.
    """

    __slots__ = ("_hold_ms", "_includes_end", "_max_hold_ms", "adds_to_sweep", "steps")

    steps_type = Steps

    def __init__(self, hold_ms: int, includes_end: bool, max_hold_ms: int | None = None) -> None:
        self.steps: MutableMapping[Hashable, Steps] = {}
        self._hold_ms = hold_ms if max_hold_ms is None else max_hold_ms - 1
        self._max_hold_ms = max_hold_ms
        self._includes_end = includes_end
        self.adds_to_sweep = _MIN_ADDS_PER_SWEEP

    def add(self, key: Hashable, time_ms: int, value: float) -> None:
        self.adds_to_sweep -= 1
        steps = self.steps.get(key)
        if steps is None:
            self.steps[key] = self.steps_type(time_ms, value)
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

    def mean(
        self, key: Hashable, start_ms: int | None, end_ms: int | None, now_ms: int
    ) -> float | None:
        span = self._span(key, start_ms, end_ms, now_ms)
        return span and span[0].mean(span[1], span[2], span[3], self._max_hold_ms)

    def duration(
        self, key: Hashable, start_ms: int | None, end_ms: int | None, now_ms: int
    ) -> int | None:
        """Return for how long a value that is true or false was true."""
        span = self._span(key, start_ms, end_ms, now_ms)
        return span and span[0].whole_area(span[1], span[2], span[3], self._max_hold_ms)

    def _span(
        self, key: Hashable, start_ms: int | None, end_ms: int | None, now_ms: int
    ) -> tuple[Steps, int, int, int] | None:
        """Return the part of a window that has a value, and that stream time has reached.

        That is a key's points, the first of them that is held, and two times.
        """
        steps = self.steps.get(key)
        if steps is None:
            return None
        times = steps.times
        if start_ms is None or end_ms is None:
            return steps, 0, times[0], times[-1]
        until_ms = end_ms if end_ms <= now_ms else min(end_ms, max(now_ms, times[-1], start_ms))
        first = bisect_right(times, start_ms) - 1
        if first >= 0 and start_ms - times[first] <= self._hold_ms:
            return steps, first, start_ms, until_ms
        first += 1
        if first < len(times) and times[first] < end_ms + self._includes_end:
            return steps, first, times[first], until_ms
        return None

    def newest_ms(self) -> int:
        return max((steps.times[-1] for steps in self.steps.values()), default=-1)

    def forget(self, before_ms: int) -> None:
        """Drop what `mean` can no longer reach, once enough was added to pay for the sweep."""
        if self.adds_to_sweep > 0:
            return
        kept = 0
        items = self.steps.items()  # A map on disk may be too large to list, and need not be.
        for key, steps in list(items) if isinstance(self.steps, dict) else items:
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
        steps = self.steps_type(0, 0)
        steps.times, steps.values = data
        return steps


def held_aggregate(
    call: Call, history: type[HeldValues], method: str, type_: SqlType, *, parameter: SqlType | None
) -> AggregateFunction:
    """Return the aggregate whose result is a method of its history."""
    window = call.window
    limits = (window.fill_for_ms, window.retention_ms) if window else ()
    hold_ms = max([_LEAST_HOLD_MS, *filter(None, limits)])
    max_hold_ms = call.literals.get("max_hold")
    if max_hold_ms is not None and max_hold_ms < 1:
        raise AnalysisError(
            f"The max_hold of {call.name} is not longer than zero.",
            fix="Say how long a value may hold, as in INTERVAL '5' MINUTE.",
        )
    includes_end = window is None or window.kind in ("SESSION", "SLIDING")
    result = f"{{history}}.{method}({{key}}, {{start}}, {{end}}, {{now}})"
    return AggregateFunction(
        label=call.name,
        type=type_,
        init=(),
        add=_ADD,
        merge="pass",
        result=result,
        empty=result,
        parameters=(parameter,),
        strict=(0,),
        history=partial(history, hold_ms, includes_end, max_hold_ms),
    )
