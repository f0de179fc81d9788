"""Timers: items that an operator wants back when a time has passed."""

from collections.abc import Iterator, MutableMapping
from heapq import heappop, heappush
from typing import Any, Generic, TypeVar

from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER

Item = TypeVar("Item")


class Timers(Generic[Item]):
    """Items ordered by time. The heap holds bare times, which compare faster than tuples."""

    __slots__ = ("items", "times")

    def __init__(self) -> None:
        self.times: list[int] = []
        self.items: dict[int, list[Item]] = {}

    @property
    def next_ms(self) -> int:
        return self.times[0] if self.times else FOREVER

    @property
    def last_ms(self) -> int:
        return max(self.times, default=-FOREVER)

    def add(self, time_ms: int, item: Item) -> None:
        if time_ms in self.items:
            self.items[time_ms].append(item)
        else:
            self.items[time_ms] = [item]
            heappush(self.times, time_ms)

    def before(self, limit_ms: int) -> Iterator[tuple[int, list[Item]]]:
        """Take out the items due before a time, oldest first, even those added meanwhile."""
        times, items = self.times, self.items
        while times and times[0] < limit_ms:
            time_ms = heappop(times)
            yield time_ms, items.pop(time_ms)


class Deadlines:
    """Timers for keys. Of the times that are set for one key, only the earliest counts."""

    def __init__(self, timers: Timers[Any], times: MutableMapping[Any, int]) -> None:
        """Both must be empty."""
        self._timers, self._times = timers, times

    @property
    def next_ms(self) -> int:
        return self._timers.next_ms

    def set(self, key: Any, time_ms: int) -> None:
        if time_ms < self._times.get(key, FOREVER):
            self._times[key] = time_ms
            self._timers.add(time_ms, key)

    def due(self, time_ms: int) -> list[Any]:
        """Take out the keys whose time has come, and return them sorted."""
        keys = {key for _, batch in self._timers.before(time_ms + 1) for key in batch}
        due = [key for key in keys if self._times.get(key, FOREVER) <= time_ms]
        for key in due:
            del self._times[key]
        return in_order(due)
