"""Timers: items that an operator wants back when a time has passed."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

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
