"""For each key, a sorted set of times, stored in pages so that a change rewrites only one of them.

A page is filed under its key and the lowest time that it may hold. The first page's bound is below
every time. No page is empty.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from tailrace.operators.state_store import StateStore

PAGE_SIZE = 256

_FIRST = -(2**63)


class VersionTimes:
    """The times of the stored versions of each key of a table."""

    __slots__ = ("_bounds", "_pages")

    def __init__(self, store: StateStore) -> None:
        # Neither map is `in_place`, because a lookup must not make the next commit write its page.
        self._bounds = store.map("bounds", in_place=False)  # By key: its pages' bounds, in order.
        self._pages = store.map("pages", in_place=False)

    def __contains__(self, key: Any) -> bool:
        return key in self._bounds

    def add(self, key: Any, time_ms: int) -> bool:
        """Return False if the key has this time already."""
        bounds = self._bounds.get(key)
        if bounds is None:
            self._bounds[key], self._pages[key, _FIRST] = [_FIRST], [time_ms]
            return True
        place = bisect_right(bounds, time_ms)
        page = self._pages[key, bounds[place - 1]]
        index = bisect_left(page, time_ms)
        if index < len(page) and page[index] == time_ms:
            return False
        page.insert(index, time_ms)
        self._pages[key, bounds[place - 1]] = page
        if len(page) > PAGE_SIZE:
            upper = page[PAGE_SIZE // 2 :]
            del page[PAGE_SIZE // 2 :]
            bounds.insert(place, upper[0])
            self._bounds[key], self._pages[key, upper[0]] = bounds, upper
        return True

    def at_or_before(self, key: Any, time_ms: int) -> int:
        """Return the key's last time up to this one, or its first if all are later."""
        bounds = self._bounds[key]
        page: list[int] = self._pages[key, bounds[bisect_right(bounds, time_ms) - 1]]
        return page[max(bisect_right(page, time_ms) - 1, 0)]

    def pop_before(self, key: Any, time_ms: int) -> list[int]:
        """Remove and return the key's times that are lower than this one."""
        bounds = self._bounds[key]
        popped: list[int] = []
        while True:
            page = self._pages[key, _FIRST]
            count = bisect_left(page, time_ms)
            popped += page[:count]
            if count < len(page):
                self._pages[key, _FIRST] = page[count:]
                return popped
            if len(bounds) == 1:
                del self._bounds[key], self._pages[key, _FIRST]
                return popped
            self._pages[key, _FIRST] = self._pages.pop((key, bounds.pop(1)))
            self._bounds[key] = bounds

    def snapshot(self) -> Iterable[object]:
        return self._pages.items()
