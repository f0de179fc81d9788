"""Entries that are seldom written move from the table `entries` to compressed pages.

That is for the closed windows under REVISE FOR, which can be many and can still change. A page has
a range of a map's keys. A write goes to `entries` as ever, and such a *loose* entry counts before
the one in a page. When the map has been left alone for some commits, its loose entries are merged
into its pages. The table `loose_maps` lists the maps that wait for that, so a restart goes on.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from sqlite3 import Connection
from typing import cast

from tailrace.state.entries import FEWEST_PACKED, Entries, Pair
from tailrace.state.page_codec import (
    MOST_ENTRIES,
    decode_page,
    encode_page,
    find_in_page,
    page_keys,
)

_IDLE_COMMITS, _BUSY_COMMITS = 64, 8
_PACKED_PER_LOOSE = 32  # A smaller share of loose entries is not worth writing the pages again.
_PAGE_BYTES = 2**17  # Before compression. Reading one entry decompresses its whole page.

_PAGE_OF = "FROM packed WHERE map = ?1 AND last >= ?2 ORDER BY last LIMIT 1"
# If there is a loose entry, SQLite stops before it looks for a page.
_GET = f"""SELECT NULL, value FROM entries WHERE map = ?1 AND key = ?2
UNION ALL SELECT keys, data FROM packed WHERE id = (SELECT id {_PAGE_OF}) LIMIT 1"""


class PackedEntries(Entries):
    def __init__(self, sql: Connection) -> None:
        super().__init__(sql)
        self._commits, self._may_have_loose = 0, True
        self._newly_loose = 0  # The entries to pack that the open commit has written.
        self._begun: int | None = None  # The map that is partly packed.

    @cached_property
    def _first_commit(self) -> int:
        """Commits are numbered on from the last run, whose maps all count as idle."""
        [last] = self._sql.execute("SELECT max(written_at) FROM loose_maps").fetchone()
        return int(last or 0) + _IDLE_COMMITS

    def get(self, map_id: int, key: bytes) -> bytes | None:
        if (row := self._sql.execute(_GET, (map_id, key)).fetchone()) is None:
            return None
        return cast(bytes, row[1]) if row[0] is None else find_in_page(row[0], row[1], key)

    def delete(self, map_id: int, keys: list[bytes]) -> None:
        """The pages that have these keys become loose entries first."""
        for key in keys if self._has_pages(map_id) else ():
            if self._is_packed(map_id, key):
                rows = ((map_id, *pair) for pair in self._take_page(map_id, key))
                self._sql.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)
                self.pack_when_idle(map_id, 0)
        super().delete(map_id, keys)

    def drop(self, map_id: int) -> None:
        super().drop(map_id)
        self._sql.execute("DELETE FROM packed WHERE map = ?", [map_id])
        self._stop_packing(map_id)

    def count(self, map_id: int) -> int:
        return super().count(map_id) + self._count_only_packed(map_id)

    def counts(self) -> dict[str, int]:
        counts = super().counts()
        query = """SELECT owner, maps.id, sum(count), maps.id IN (SELECT map FROM entries WHERE
            map = maps.id LIMIT 1) FROM packed JOIN maps ON map = maps.id GROUP BY map"""
        for owner, map_id, count, has_loose in self._sql.execute(query).fetchall():
            count = self._count_only_packed(map_id) if has_loose else count
            counts[owner] = counts.get(owner, 0) + count
        return counts

    def stored_bytes(self, owner: str) -> int:
        size = "total(length(last) + length(keys) + length(data))"
        query = f"SELECT {size} FROM maps JOIN packed ON map = maps.id WHERE owner = ?"
        return super().stored_bytes(owner) + int(self._sql.execute(query, [owner]).fetchone()[0])

    def pack_when_idle(self, map_id: int, count: int) -> None:
        now = self._first_commit + self._commits
        self._sql.execute("REPLACE INTO loose_maps VALUES (?, ?)", (map_id, now))
        self._may_have_loose = True
        self._newly_loose += count

    def is_busy(self, map_id: int) -> bool:
        query = "SELECT 1 FROM loose_maps WHERE map = ? AND written_at >= ?"
        since = self._first_commit + self._commits - _BUSY_COMMITS
        return self._sql.execute(query, (map_id, since)).fetchone() is not None

    def pack(self, most_entries: int, *, only_idle: bool = True) -> None:
        """Pack about so many entries, of the maps that have been left alone the longest."""
        query = "SELECT map, written_at FROM loose_maps ORDER BY written_at, map LIMIT 1"
        while self._may_have_loose and most_entries > 0:
            if (oldest := self._sql.execute(query).fetchone()) is None:
                self._may_have_loose = False
            elif only_idle and self._first_commit + self._commits - oldest[1] < _IDLE_COMMITS:
                return
            else:
                most_entries -= self._pack_some(oldest[0])

    def _pack_some(self, map_id: int) -> int:
        """Merge a map's first loose entries into a page. Return how many entries that took."""
        if map_id != self._begun:
            fewest = max(self._count_packed(map_id) // _PACKED_PER_LOOSE, FEWEST_PACKED)
            if Entries.count(self, map_id) < fewest:
                self._stop_packing(map_id)
                return 1
            self._begun = map_id
        if not (loose := Entries._pairs_after(self, map_id, b"", MOST_ENTRIES)):
            self._stop_packing(map_id)
            return 1
        # Keys beyond the last page join that one, unless it is full.
        query = "SELECT last, count FROM packed WHERE map = ? ORDER BY last DESC LIMIT 1"
        end, count = self._sql.execute(query, [map_id]).fetchone() or (b"", MOST_ENTRIES)
        first = loose[0][0]
        old = (
            self._take_page(map_id, min(first, end)) if first <= end or count < MOST_ENTRIES else []
        )
        if old and old[-1][0] < end:
            loose = [pair for pair in loose if pair[0] <= old[-1][0]]
        pairs = sorted(dict(old + loose).items())
        self._sql.execute("DELETE FROM entries WHERE map = ? AND key <= ?", (map_id, loose[-1][0]))
        for page in _cut(pairs):
            row = map_id, page[-1][0], len(page), *encode_page(page)
            self._sql.execute("INSERT INTO packed VALUES (NULL, ?, ?, ?, ?, ?)", row)
        return len(pairs)

    def _stop_packing(self, map_id: int) -> None:
        self._sql.execute("DELETE FROM loose_maps WHERE map = ?", [map_id])
        self._begun = None if self._begun == map_id else self._begun

    def _take_page(self, map_id: int, key: bytes) -> list[Pair]:
        query = f"SELECT id, keys, data {_PAGE_OF}"
        page_id, keys, data = self._sql.execute(query, (map_id, key)).fetchone()
        self._sql.execute("DELETE FROM packed WHERE id = ?", [page_id])
        return decode_page(keys, data)

    def _pairs_after(self, map_id: int, last: bytes, count: int) -> list[Pair]:
        loose = super()._pairs_after(map_id, last, count)
        packed: list[Pair] = []
        query = "SELECT keys, data FROM packed WHERE map = ? AND last > ? ORDER BY last LIMIT 1"
        while len(packed) < count and (
            page := self._sql.execute(query, (map_id, packed[-1][0] if packed else last)).fetchone()
        ):
            packed += [pair for pair in decode_page(*page) if pair[0] > last]
        if not (packed and loose):
            return packed or loose
        ends = [each[-1][0] for each in (loose, packed) if len(each) >= count]  # More may follow.
        pairs = sorted(dict(packed + loose).items())
        return [pair for pair in pairs if pair[0] <= min(ends)] if ends else pairs

    def _keys_after(self, map_id: int, last: bytes) -> list[bytes]:
        keys = super()._keys_after(map_id, last)
        query = "SELECT keys FROM packed WHERE map = ? AND last > ? ORDER BY last LIMIT 1"
        if (page := self._sql.execute(query, (map_id, last)).fetchone()) is None:
            return keys
        packed = page_keys(page[0])
        end = min(keys[-1:] + packed[-1:])
        return sorted({key for key in chain(keys, packed) if last < key <= end})

    def _count_stored(self, map_id: int, keys: list[bytes]) -> int:
        if not self._has_pages(map_id):
            return super()._count_stored(map_id, keys)
        others = [key for key in sorted(keys) if not self._is_packed(map_id, key)]
        return len(keys) - len(others) + super()._count_stored(map_id, others)

    def _count_only_packed(self, map_id: int) -> int:
        if not (count := self._count_packed(map_id)):
            return 0
        loose = self._sql.execute("SELECT key FROM entries WHERE map = ?", [map_id])
        return count - sum(self._is_packed(map_id, key) for (key,) in loose)

    def _count_packed(self, map_id: int) -> int:
        query = "SELECT total(count) FROM packed WHERE map = ?"
        return int(self._sql.execute(query, [map_id]).fetchone()[0])

    def _has_pages(self, map_id: int) -> bool:
        return bool(self._sql.execute(f"SELECT 1 {_PAGE_OF}", (map_id, b"")).fetchone())

    def _is_packed(self, map_id: int, key: bytes) -> bool:
        page = self._sql.execute(f"SELECT keys {_PAGE_OF}", (map_id, key)).fetchone()
        return page is not None and key in page_keys(page[0])


def _cut(pairs: list[Pair]) -> Iterator[list[Pair]]:
    """Yield pages of even lengths, none of which has too many entries or bytes."""
    size = sum(len(key) + len(value) for key, value in pairs)
    if len(pairs) == 1 or (len(pairs) <= MOST_ENTRIES and size <= _PAGE_BYTES):
        yield pairs
    else:
        yield from _cut(pairs[: len(pairs) // 2])
        yield from _cut(pairs[len(pairs) // 2 :])
