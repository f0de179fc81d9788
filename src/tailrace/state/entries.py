"""Reading and writing `entries`, the table that has the entries of all maps as packed bytes."""

from collections.abc import Iterator
from operator import itemgetter
from sqlite3 import Connection
from typing import Any, cast

Pair = tuple[bytes, bytes]

FEWEST_PACKED = 8  # Compressing a map of fewer entries would save little.

_PAGE_ROWS = 1024
_PAGE_BYTES = 2**20
ROWS_PER_STATEMENT = 256  # One statement of many rows takes half the time of one for each.
_PUT_ONE = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"
_PUT_MANY = "INSERT OR REPLACE INTO entries VALUES " + ", ".join(
    ["(?1, ?, ?)"] * ROWS_PER_STATEMENT
)


class Entries:
    def __init__(self, sql: Connection) -> None:
        self._sql = sql

    def get(self, map_id: int, key: bytes) -> bytes | None:
        query = "SELECT value FROM entries WHERE map = ? AND key = ?"
        row = self._sql.execute(query, (map_id, key)).fetchone()
        return None if row is None else cast(bytes, row[0])

    def put(self, map_id: int, keys: list[bytes], values: list[bytes]) -> None:
        """They go in the table's order, so each page is visited once."""
        order = sorted(range(len(keys)), key=keys.__getitem__)
        parameters: list[Any] = [map_id] * (1 + 2 * ROWS_PER_STATEMENT)
        whole = len(order) - len(order) % ROWS_PER_STATEMENT
        for start in range(0, whole, ROWS_PER_STATEMENT):
            pick = itemgetter(*order[start : start + ROWS_PER_STATEMENT])
            # `sqlite3` looks for an adapter for each `bytes`, but not for a `bytearray`.
            parameters[1::2] = map(bytearray, pick(keys))
            parameters[2::2] = map(bytearray, pick(values))
            self._sql.execute(_PUT_MANY, parameters)
        self._sql.executemany(_PUT_ONE, [(map_id, keys[at], values[at]) for at in order[whole:]])

    def put_through(self, map_id: int, keys: list[bytes], values: list[bytes]) -> None:
        """Like `put`, for entries that will not soon be written again."""
        self.put(map_id, keys, values)

    def delete(self, map_id: int, keys: list[bytes]) -> None:
        rows = ((map_id, key) for key in sorted(keys))
        self._sql.executemany("DELETE FROM entries WHERE map = ? AND key = ?", rows)

    def drop(self, map_id: int) -> None:
        self._sql.execute("DELETE FROM entries WHERE map = ?", [map_id])

    def close(self) -> None:
        """Give up what it holds in memory."""

    def settle(self) -> None:
        """Be told that all changes of a commit have been written."""

    def pack_when_idle(self, map_id: int, count: int) -> None:
        """Be told of so many writes to a map that will seldom change, and so may be compressed."""

    def is_busy(self, map_id: int) -> bool:
        """Say whether `pack_when_idle` was called for a map in the last few commits."""
        return False

    def pages(self, map_id: int) -> Iterator[list[Pair]]:
        """Yield keys and values, in the order of the keys. The map may change between two pages."""
        last, count = b"", 8
        while page := self._pairs_after(map_id, last, count):
            yield page
            if len(page) < count:
                return
            last, size = page[-1][0], sum(len(data) for _, data in page)
            count = max(1, min(16 * count, _PAGE_ROWS, len(page) * _PAGE_BYTES // size))

    def keys(self, map_id: int) -> Iterator[bytes]:
        last = b""
        while page := self._keys_after(map_id, last):
            yield from page
            last = page[-1]

    def count(self, map_id: int) -> int:
        query = "SELECT count(*) FROM entries WHERE map = ?"
        return int(self._sql.execute(query, [map_id]).fetchone()[0])

    def counts(self) -> dict[str, int]:
        """Return the number of entries of each owner. It reads all keys."""
        query = "SELECT owner, count(*) FROM maps JOIN entries ON map = id GROUP BY owner"
        return dict(self._sql.execute(query))

    def stored_bytes(self, owner: str) -> int:
        size = "total(length(key) + length(value))"
        query = f"SELECT {size} FROM maps JOIN entries ON map = id WHERE owner = ?"
        return int(self._sql.execute(query, [owner]).fetchone()[0])

    def _pairs_after(self, map_id: int, last: bytes, count: int) -> list[Pair]:
        """Return the next entries. Fewer than `count` means that there are no more."""
        query = "SELECT key, value FROM entries WHERE map = ? AND key > ? ORDER BY key LIMIT ?"
        return self._read(query, map_id, last, count)

    def _keys_after(self, map_id: int, last: bytes) -> list[bytes]:
        query = f"SELECT key FROM entries WHERE map = ? AND key > ? ORDER BY key LIMIT {_PAGE_ROWS}"
        return [key for (key,) in self._read(query, map_id, last)]

    def _count_stored(self, map_id: int, keys: list[bytes]) -> int:
        """Return how many of some keys a map has."""
        count = 0
        if self._sql.execute("SELECT 1 FROM entries WHERE map = ? LIMIT 1", [map_id]).fetchall():
            for start in range(0, len(keys), ROWS_PER_STATEMENT):
                some = keys[start : start + ROWS_PER_STATEMENT]
                places = ", ".join("?" * len(some))
                query = f"SELECT count(*) FROM entries WHERE map = ? AND key IN ({places})"
                count += self._sql.execute(query, (map_id, *some)).fetchone()[0]
        return count

    def _read(self, query: str, map_id: int, *parameters: object) -> list[Any]:
        """Return the next page of a map."""
        return self._sql.execute(query, (map_id, *parameters)).fetchall()
