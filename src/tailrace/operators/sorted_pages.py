"""A sorted list for each key, stored in pages, so that a change touches only one small part."""

from bisect import bisect_left, bisect_right, insort
from operator import itemgetter
from typing import Any

from tailrace.operators.state_store import Map

Entry = tuple[Any, ...]  # It starts with its order, which no other entry of the list has.

order_of = itemgetter(0)
_PAGE_ENTRIES = 256


class SortedPages:
    """A view of a map, which has each page under `(key, number)` and an index under `(key,)`.

    The index has the next free number, the pages' numbers in order, and the order at which each
    page but the first begins. No page is empty.
    """

    __slots__ = ("_map",)

    def __init__(self, entries: Map) -> None:
        self._map = entries

    def add(self, key: Any, entry: Entry) -> None:
        if (index := self._map.get((key,))) is None:
            self._map[key,], self._map[key, 0] = [1, [0], []], [entry]
            return
        number, numbers, starts = index
        place = bisect_right(starts, entry[0])
        insort(page := self._map[key, numbers[place]], entry, key=order_of)
        if len(page) > _PAGE_ENTRIES:
            self._map[key, number] = later = page[len(page) // 2 :]
            del page[len(page) // 2 :]
            numbers.insert(place + 1, number)
            starts.insert(place, later[0][0])
            index[0] += 1

    def first(self, key: Any) -> Entry | None:
        index = self._map.get((key,))
        return None if index is None else self._map[key, index[1][0]][0]

    def remove(self, key: Any, order: Any) -> None:
        _, numbers, starts = index = self._map[key,]
        place = bisect_right(starts, order)
        page = self._map[key, numbers[place]]
        del page[bisect_left(page, order, key=order_of)]
        if not page:
            del self._map[key, numbers.pop(place)]
            if index[1]:
                del starts[max(place - 1, 0)]
            else:
                del self._map[key,]
