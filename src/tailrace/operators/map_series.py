"""A series of maps, numbered by time: for example, one map of rows for each window start.

These classes keep the maps in memory. `state.series` has the same methods on disk, where a map is
opened only while it is in use, so that a series may grow for good.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any

from tailrace.operators.base import FOREVER

Map = MutableMapping[Any, Any]

# How many rows of expired windows a table keeps in memory, if no RETENTION was written.
BUDGET_ROWS = 100_000


def stable_items(entries: Map) -> Iterable[tuple[Any, Any]]:
    """Return a map's items for a loop that changes the map. One on disk allows that as it is."""
    return list(entries.items()) if isinstance(entries, dict) else entries.items()


class MapSeries:
    """Maps by number. The maps of the lowest numbers are dropped as time moves on."""

    lost_through = -FOREVER  # The highest number that was dropped only for want of memory.

    def __init__(self) -> None:
        self.maps: dict[int, Map] = {}
        self._numbers: list[int] = []  # In order.
        self._new_map: Callable[[int], Map] = lambda number: {}
        self._delete_map: Callable[[Map], None] = lambda entries: None

    def move(self, open_map: Callable[[int], Map], drop_map: Callable[[Map], None]) -> None:
        """From now on, use maps from elsewhere. Those that it has must have been copied there."""
        self._new_map, self._delete_map = open_map, drop_map
        self.maps = {number: open_map(number) for number in self._numbers}

    def get(self, number: int) -> Map | None:
        return self.maps.get(number)

    def at(self, number: int) -> Map:
        """Return a map, and add it if there is none."""
        entries = self.maps.get(number)
        if entries is None:
            entries = self.maps[number] = self._new_map(number)
            insort(self._numbers, number)
        return entries

    def numbers(self, low: int = -FOREVER, high: int = FOREVER) -> list[int]:
        """Return, in order, the numbers from `low` to `high`, both included."""
        numbers = self._numbers
        return numbers[bisect_left(numbers, low) : bisect_right(numbers, high)]

    def last(self) -> int | None:
        return self._numbers[-1] if self._numbers else None

    def between(self, low: int = -FOREVER, high: int = FOREVER) -> Iterator[tuple[int, Map]]:
        """Yield the numbers and maps in order. A map that is dropped meanwhile is left out."""
        for number in self.numbers(low, high):
            if (entries := self.get(number)) is not None:
                yield number, entries

    def look_up(self, keys: Sequence[Any], low: int, high: int) -> Iterator[Any]:
        """Yield the values that some keys have in each map, in order. They must not be changed."""
        for _, entries in self.between(low, high):
            yield from filter(None, map(entries.get, keys))

    def drop_before(self, number: int) -> None:
        count = bisect_left(self._numbers, number)
        for each in self._numbers[:count]:
            self._delete_map(self.maps.pop(each))
        del self._numbers[:count]

    def drop(self, number: int) -> None:
        if number in self.maps:
            self._delete_map(self.maps.pop(number))
            del self._numbers[bisect_left(self._numbers, number)]

    def release_before(self, number: int) -> None:
        """Be told that the maps with lower numbers will rarely be used, and need no cache."""

    def pack_when_idle(self) -> None:
        """Be told, before any map is used, that they stay for long and seldom change."""

    def clear(self) -> None:
        self.drop_before(FOREVER)


class BudgetedSeries(MapSeries):
    """Keeps the maps that it may drop, as long as they are needed for the newest BUDGET_ROWS."""

    def __init__(self, count_rows: Callable[[Map], int]) -> None:
        super().__init__()
        self._count_rows = count_rows
        self._counted_before = -FOREVER
        self._rows = 0  # Of the maps before that number. Each map counts as one row at least.

    def at(self, number: int) -> Map:
        if number < self._counted_before:  # It may change, so all must be counted again.
            self._counted_before, self._rows = -FOREVER, 0
        return super().at(number)

    def drop_before(self, number: int) -> None:
        if number <= self._counted_before:
            return
        self._rows += sum(map(self._size, self.numbers(self._counted_before, number - 1)))
        self._counted_before = number
        count = 0
        while self._rows > BUDGET_ROWS:
            oldest = self._numbers[count]
            if self._rows - (size := self._size(oldest)) < BUDGET_ROWS:
                break
            self._rows, count = self._rows - size, count + 1
            self.lost_through = max(self.lost_through, oldest)
            self._delete_map(self.maps.pop(oldest))
        del self._numbers[:count]

    def clear(self) -> None:
        super().drop_before(FOREVER)
        self._counted_before, self._rows, self.lost_through = -FOREVER, 0, -FOREVER

    def _size(self, number: int) -> int:
        return self._count_rows(self.maps[number]) or 1
