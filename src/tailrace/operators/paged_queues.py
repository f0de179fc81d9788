"""A queue for each key, stored in pages, so that using one end does not load all of it."""

from collections.abc import Iterator
from typing import Any

from tailrace.operators.state_store import Serde, StateStore

PAGE_ITEMS = 16


class PagedQueues:
    """Items go in at the back, a page at a time. No page is empty."""

    def __init__(self, store: StateStore, name: str, page_serde: Serde) -> None:
        """`page_serde` is given the queue's key."""
        # By key: the number of its first page, and the one after that of its last.
        self._ranges = store.map(f"{name} ranges", in_place=False)
        serde = Serde(page_serde.pack, lambda place, data: page_serde.unpack(place[0], data))
        self._pages = store.map(f"{name} pages", serde=serde)

    def take_front_of(self, key: Any, items: list[Any]) -> None:
        """Move all but the last page or two of a list to the back of a key's queue."""
        if len(items) < 2 * PAGE_ITEMS:
            return
        first, stop = self._ranges.get(key, (0, 0))
        count = len(items) // PAGE_ITEMS - 1
        for number in range(count):
            self._pages[key, stop + number] = items[number * PAGE_ITEMS : (number + 1) * PAGE_ITEMS]
        self._ranges[key] = [first, stop + count]
        del items[: count * PAGE_ITEMS]

    def first(self, key: Any) -> Any:
        """Return the item at the front, or None."""
        numbers = self._ranges.get(key)
        return numbers and self._pages[key, numbers[0]][0]

    def drop_first(self, key: Any) -> None:
        first, stop = self._ranges[key]
        del (page := self._pages[key, first])[0]
        if not page:
            del self._pages[key, first]
            self._set_range(key, first + 1, stop)

    def pop_page(self, key: Any) -> list[Any]:
        """Take out the page at the back. It is empty if the queue is."""
        if (numbers := self._ranges.get(key)) is None:
            return []
        self._set_range(key, numbers[0], numbers[1] - 1)
        page: list[Any] = self._pages.pop((key, numbers[1] - 1))
        return page

    def items_of(self, key: Any) -> Iterator[Any]:
        """Yield a key's items. The caller may change each in place."""
        for number in range(*self._ranges.get(key, (0, 0))):
            page = self._pages[key, number]  # It stays in memory while this refers to it.
            yield from page

    def all(self) -> Iterator[Any]:
        return (item for page in self._pages.values() for item in page)

    def _set_range(self, key: Any, first: int, stop: int) -> None:
        if first < stop:
            self._ranges[key] = [first, stop]
        else:
            del self._ranges[key]
