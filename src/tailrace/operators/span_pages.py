"""The older rows of a key in one span of a table of sliding windows, in a data folder.

Such a table has a row for each record, and a key's rows in a span are one value, by their end. A
commit would write them all again. So that value keeps only the newest, and the others are in pages.
A page is filed under its key and its *bound*: it has the ends from the bound before up to its own.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import Serde, StateStore

PAGE_ROWS = 16

ByEnd = dict[int, Any]


class SpanPages:
    def __init__(self, store: StateStore, serde: Serde | None) -> None:
        self._bounds = store.series("bounds", in_place=False)  # By key: its pages' bounds.
        self._pages = store.series("pages", in_place=False, serde=serde)

    def holding(
        self, span_ms: int, key: Any, end_ms: int, newest: ByEnd, *, to_change: bool
    ) -> ByEnd:
        """Return the page that an end belongs to, or else the key's `newest` rows."""
        if end_ms >= next(iter(newest), FOREVER):
            return newest
        bounds = self._bounds_of(span_ms, key)
        if (index := bisect_right(bounds, end_ms)) == len(bounds):
            return newest
        pages = self._pages.at(span_ms)
        page: ByEnd = pages[key, bounds[index]]
        if to_change:
            pages[key, bounds[index]] = page
        return page

    def shorten(self, span_ms: int, key: Any, newest: ByEnd) -> None:
        """Move all but a few of a key's newest rows to pages."""
        if len(newest) < 2 * PAGE_ROWS:
            return
        ends, bounds = sorted(newest), self._bounds_of(span_ms, key)
        for stop in range(PAGE_ROWS, len(ends) - PAGE_ROWS + 1, PAGE_ROWS):
            page = {end_ms: newest.pop(end_ms) for end_ms in ends[stop - PAGE_ROWS : stop]}
            self._pages.at(span_ms)[key, ends[stop]] = page
            bounds.append(ends[stop])
        self._bounds.at(span_ms)[key] = bounds

    def of(self, span_ms: int, key: Any, low_ms: int, high_ms: int) -> Iterator[ByEnd]:
        """Yield, oldest first, a key's pages that may have ends between two times."""
        bounds = self._bounds_of(span_ms, key)
        for bound in bounds[bisect_right(bounds, low_ms) : bisect_right(bounds, high_ms) + 1]:
            yield self._pages.at(span_ms)[key, bound]

    def change_all(self, change: Callable[[ByEnd], ByEnd]) -> None:
        for _, pages in self._pages.between():
            for place, page in pages.items():
                pages[place] = change(page)

    def drop_before(self, span_ms: int) -> None:
        self._bounds.drop_before(span_ms)
        self._pages.drop_before(span_ms)

    def _bounds_of(self, span_ms: int, key: Any) -> list[int]:
        bounds: list[int] = self._bounds.at(span_ms).get(key, [])
        return bounds
