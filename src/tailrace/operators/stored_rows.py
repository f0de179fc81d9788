"""The rows of one side of a stream join, when its state is on disk."""

from bisect import insort
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct, defstruct
from msgspec.structs import astuple

from tailrace.operators.state_store import Serde, StateStore

TIME = attrgetter("time_ms")

_SHORTEST_SPAN_MS = 1000
_ROWS_PER_CHUNK = 4096


class Entry(Struct, gc=False, eq=False, array_like=True):
    """A stored row. It takes half the memory of a tuple, which is its form on disk."""

    time_ms: int


@cache
def entry_type(width: int) -> type[Entry]:
    """Return the class of an entry with this many values, which are named `c1`, `c2` and so on."""
    names = [f"c{place}" for place in range(1, width + 1)]
    return cast("type[Entry]", defstruct("Entry", names, bases=(Entry,)))


def _entry(data: tuple[Any, ...]) -> Entry:
    return entry_type(len(data) - 1)(*data)


def listed(entries: Any) -> list[Entry]:
    """A key that has a single row may hold it without a list."""
    return entries if type(entries) is list else [entries]


ENTRIES = Serde(
    lambda entries: list(map(astuple, listed(entries))),
    lambda key, data: list(map(_entry, data)),
)


class StoredRows:
    """Rows by key and span of time, so that a record loads only the rows that are near it."""

    def __init__(self, reach_ms: int, store: StateStore) -> None:
        self._span_ms = max(2 * reach_ms, _SHORTEST_SPAN_MS)
        self._rows = store.scratch(in_place=False, serde=ENTRIES)
        self._spans = store.timers()  # The keys that have rows in each span, by its number.

    def add(self, key: Any, entry: Entry) -> None:
        place = key, entry.time_ms // self._span_ms
        if (entries := self._rows.get(place)) is None:
            self._rows[place] = [entry]
            self._spans.add(place[1], key)
        else:
            insort(entries, entry, key=TIME)
            self._rows[place] = entries

    def around(self, key: Any, low_ms: int, high_ms: int) -> list[Entry] | None:
        """Return, in time order, at least those rows of a key that are between two times."""
        first, last = low_ms // self._span_ms, high_ms // self._span_ms
        entries: list[Entry] | None = self._rows.get((key, first))
        later: list[Entry] | None = self._rows.get((key, last)) if last > first else None
        return entries + later if entries and later else entries or later

    def forget_before(self, floor_ms: int) -> None:
        for number, keys in self._spans.before(floor_ms // self._span_ms):
            for key in keys:
                del self._rows[key, number]


class Journal:
    """Saves a side's new rows in chunks at each commit, so a busy key's are written only once."""

    def __init__(self, store: StateStore) -> None:
        self.added: deque[tuple[Any, Entry]] = deque()  # The loop adds each key and entry here.
        self._chunks = store.map("chunks", in_place=False)
        self._by_newest = store.timers()  # The number of each chunk, at its newest time.
        self._next_number = 0
        store.before_saving(self.seal)
        self._numbers = store.in_order(self._chunks)

    def read(self) -> Iterator[tuple[Any, Entry]]:
        for number in self._numbers:
            newest_ms, keys, *columns = self._chunks[number]
            self._by_newest.add(newest_ms, number)
            self._next_number = number + 1
            # Format 1 has a pair of a key and a row in place of each key, and no columns.
            stored = zip(keys, zip(*columns, strict=True), strict=True) if columns else keys
            yield from ((key, _entry(data)) for key, data in stored)

    def expire(self, floor_ms: int) -> None:
        for _, numbers in self._by_newest.before(floor_ms):
            for number in numbers:
                del self._chunks[number]
        # In a backlog, most rows are forgotten before they would be written.
        while self.added and self.added[0][1].time_ms < floor_ms:
            self.added.popleft()

    def seal(self) -> None:
        """A chunk holds its newest time, its keys and its columns, as flat lists pack fastest."""
        added = iter(self.added)
        while some := list(islice(added, _ROWS_PER_CHUNK)):
            keys, entries = zip(*some, strict=True)
            columns = list(map(list, zip(*map(astuple, entries), strict=True)))
            number, self._next_number = self._next_number, self._next_number + 1
            self._chunks[number] = [newest_ms := max(columns[0]), list(keys), *columns]
            self._by_newest.add(newest_ms, number)
        self.added.clear()
