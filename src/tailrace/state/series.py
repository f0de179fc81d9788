"""A series of maps on disk. Neither memory nor opening time grows with the number of its maps."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any
from weakref import WeakValueDictionary

from tailrace.operators.base import FOREVER
from tailrace.operators.map_series import Map, MapSeries
from tailrace.state.maps import StoredMap
from tailrace.state.values import pack

_RECENT_MAPS = 64
_LARGEST = 2**63 - 1  # Of SQLite's integers.
_WHERE = "WHERE (owner, shelf, name) = (?, ?, ?)"


class StoredSeries(MapSeries):
    """A map stays open while a loop or the next commit needs it, or if it was opened recently.

    There is never more than one object for a map, so no cache of its entries can go stale.
    """

    def __init__(
        self,
        sql: Connection,
        address: tuple[str, str, str],
        open_map: Callable[[int], StoredMap],
        drop_map: Callable[[StoredMap], None],
        read: Callable[[int, Any, bytes], Any],
    ) -> None:
        """`read` takes a map's id, a key and the packed key, and returns the value on disk."""
        self._sql, self._address, self._read = sql, address, read
        self._open_map, self._drop_map = open_map, drop_map
        self._open: WeakValueDictionary[int, StoredMap] = WeakValueDictionary()
        self._opened: list[int] = []  # In order. It has the keys of `_open`, and some older ones.
        self._recent: deque[StoredMap] = deque(maxlen=_RECENT_MAPS)
        self._may_pack = False
        self._lowest = -FOREVER  # No map has a lower number.
        # The last answer of `_saved`, and what it holds for: a count of changes, and two bounds.
        self._last_saved: tuple[tuple[int, int, int] | None, frozenset[int]] = None, frozenset()

    def get(self, number: int) -> Map | None:
        if (entries := self._open.get(number)) is None:
            if (entries := self._open_map(number)).id is None:
                return None
            self._keep_open(number, entries)
        return entries

    def at(self, number: int) -> StoredMap:
        if (entries := self._open.get(number)) is None:
            self._keep_open(number, entries := self._open_map(number))
        return entries

    def numbers(self, low: int = -FOREVER, high: int = FOREVER) -> list[int]:
        return sorted(self._saved(low, high).union(self._open_between(low, high)))

    def look_up(self, keys: Sequence[Any], low: int, high: int) -> Iterator[Any]:
        """Packed maps are many, and opening each would take longer than reading one entry of it."""
        if not self._may_pack:
            yield from super().look_up(keys, low, high)
            return
        changes, ids = self._sql.total_changes, dict(self._select("number, id", low, high))
        packed = list(zip(keys, map(pack, keys), strict=True))
        for number in sorted({*ids, *self._open_between(low, high)}):
            if number not in self._open and self._sql.total_changes == changes:
                yield from filter(None, [self._read(ids.get(number, 0), *key) for key in packed])
            elif (entries := self.get(number)) is not None:
                yield from filter(None, map(entries.get, keys))

    def last(self) -> int | None:
        query = f"SELECT number FROM maps {_WHERE} ORDER BY number DESC LIMIT 1"
        return max(
            [*(self._sql.execute(query, self._address).fetchone() or ()), *self._open], default=None
        )

    def drop_before(self, number: int) -> None:
        if number <= max(self._lowest, -_LARGEST):
            return
        for each in self.numbers(high=number - 1):
            self.drop(each)
        del self._opened[: bisect_left(self._opened, number)]
        self._lowest = number

    def drop(self, number: int) -> None:
        entries = self._open.pop(number, None)
        self._drop_map(self._open_map(number) if entries is None else entries)

    def release_before(self, number: int) -> None:
        for entries in list(self._recent) if self._may_pack else ():
            if entries.in_place and entries.address[-1] < number:
                entries.release()  # Or a closed window's groups would stay beside the next one's.
        kept = [entries for entries in self._recent if entries.address[-1] >= number]
        self._recent = deque(kept, maxlen=_RECENT_MAPS)

    def pack_when_idle(self) -> None:
        self._may_pack = True

    def _saved(self, low: int, high: int) -> frozenset[int]:
        """Key lookups ask the same again and again, so the answer is kept until the next write."""
        asked = self._sql.total_changes, low, high
        if asked == self._last_saved[0]:
            return self._last_saved[1]
        saved = frozenset(number for (number,) in self._select("number", low, high))
        if not self._sql.in_transaction and len(saved) <= _RECENT_MAPS:  # No rollback can undo it.
            self._last_saved = asked, saved
        return saved

    def _select(self, columns: str, low: int, high: int) -> Iterator[Any]:
        query = f"SELECT {columns} FROM maps {_WHERE} AND number BETWEEN ? AND ?"
        bounds = (max(-_LARGEST, min(bound, _LARGEST)) for bound in (low, high))
        return self._sql.execute(query, (*self._address, *bounds))

    def _open_between(self, low: int, high: int) -> Iterator[int]:
        opened = self._opened[bisect_left(self._opened, low) : bisect_right(self._opened, high)]
        return filter(self._open.__contains__, opened)

    def _keep_open(self, number: int, entries: StoredMap) -> None:
        self._open[number], entries.may_pack = entries, self._may_pack
        self._recent.append(entries)
        insort(self._opened, number)
        if len(self._opened) > 2 * len(self._open) + _RECENT_MAPS:
            self._opened = sorted(self._open)
        self._lowest = min(self._lowest, number)
