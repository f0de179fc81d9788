"""Keys in order, however many there are: sorted runs go to a temporary file, and are merged."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from tailrace.model.keys import are_simple, rank
from tailrace.state.footprint import footprint
from tailrace.state.temporary import TemporaryDatabase

PAGE_ROWS = 512

Pair = tuple[Any, Any]  # A key, and plain data that goes with it.

_KEY = itemgetter(0)


class Run:
    """Pairs in the order of their keys, of which one page is in memory."""

    __slots__ = ("_database", "_page", "_page_ids", "is_simple")

    def __init__(self, database: TemporaryDatabase, keys: list[Any], data: list[Any]) -> None:
        self.is_simple = are_simple(keys)
        self._database = database
        self._page: deque[Pair] = deque()
        self._page_ids = deque(
            database.put_columns([keys[start : start + PAGE_ROWS], data[start : start + PAGE_ROWS]])
            for start in range(0, len(keys), PAGE_ROWS)
        )

    def __iter__(self) -> Iterator[Pair]:
        while page := self.page():
            yield from page
            page.clear()

    def page(self) -> deque[Pair]:
        """Return the next pairs, for the caller to take from. There are none only at the end."""
        if not self._page and self._page_ids:
            self._page += zip(*self._database.take_columns(self._page_ids.popleft()), strict=True)
        return self._page


def merged(inputs: Sequence[Iterable[Pair]], *, is_simple: bool) -> Iterator[Pair]:
    return merge(*inputs, key=_KEY if is_simple else _rank_of)


def sorted_pages(
    pages: Iterable[list[Pair]], database: TemporaryDatabase, most_bytes: int
) -> Iterator[list[Pair]]:
    """Read all of some pairs now, and return them in pages, in the order of their keys."""
    runs: list[Run] = []
    pairs: list[Pair] = []
    size = 0
    for page in pages:
        if size > most_bytes:
            _sort(pairs)
            runs.append(Run(database, list(map(_KEY, pairs)), [data for _, data in pairs]))
            pairs, size = [], 0
        pairs += page
        size += len(page) * footprint(page[-1])
    is_simple = _sort(pairs) and all(run.is_simple for run in runs)
    return paged(merged([*runs, pairs], is_simple=is_simple) if runs else chain(pairs))


def paged(items: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, PAGE_ROWS)), [])


def _sort(pairs: list[Pair]) -> bool:
    is_simple = are_simple(map(_KEY, pairs))
    pairs.sort(key=_KEY if is_simple else _rank_of)
    return is_simple


def _rank_of(pair: Pair) -> Any:
    return rank(pair[0])
