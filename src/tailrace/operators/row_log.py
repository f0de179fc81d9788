"""The rows of a stream join's side that is seldom searched, in their order of arrival.

An index by key costs something for every row that is stored. Searching a log costs something for
every row that is looked at, but only a twentieth as much. So a log is better for readings that are
joined with rare alarms, or for rows that only a late record can match.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from tailrace.operators.stored_rows import TIME, Entry

# Costs, as the number of rows that could be looked at in that time.
_INDEXING_COST = 20  # Of one row.
_SEGMENT_COST = 100
_MOST_SAVED = 2**20  # So that a change in the data is soon noticed.
_FIRST_SAVED = 2**14


class Segment(NamedTuple):
    newest_ms: int  # No row in it is later.
    keys: list[Any]
    entries: list[Entry]


class RowLog:
    """The loop appends to `keys` and `entries`, and `seal` makes a segment of them."""

    __slots__ = ("_saved", "entries", "keys", "segments")

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.entries: list[Entry] = []
        self.segments: deque[Segment] = deque()
        self._saved = _FIRST_SAVED  # How much less it has cost than an index would have.

    @property
    def is_cheaper(self) -> bool:
        return self._saved + _INDEXING_COST * len(self.keys) > 0

    def seal(self, newest_ms: int) -> None:
        if self.keys:
            self._saved = min(self._saved + _INDEXING_COST * len(self.keys), _MOST_SAVED)
            self.segments.append(Segment(newest_ms, self.keys, self.entries))
            self.keys, self.entries = [], []

    def find(self, key: Any, low_ms: int) -> list[Entry] | None:
        """Return, in time order, at least those rows of a key that are not before `low_ms`."""
        found = self._find_in(self.keys, self.entries, key)
        for segment in reversed(self.segments):
            if segment.newest_ms < low_ms:
                break
            found[:0] = self._find_in(segment.keys, segment.entries, key)
        return sorted(found, key=TIME) or None

    def items(self) -> Iterator[tuple[Any, Entry]]:
        parts = [*(segment[1:] for segment in self.segments), (self.keys, self.entries)]
        return chain.from_iterable(zip(keys, entries, strict=True) for keys, entries in parts)

    def _find_in(self, keys: list[Any], entries: list[Entry], key: Any) -> list[Entry]:
        self._saved -= _SEGMENT_COST + len(keys)
        found, at = [], -1
        with suppress(ValueError):
            while True:
                found.append(entries[at := keys.index(key, at + 1)])
        return found
