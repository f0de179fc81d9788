"""An entry of state that is too large for one message goes to its changelog in numbered parts.

Each part has a key of its own, such as `7.2:KEY` for part 2 of an entry of map 7, and the entry's
own key gets a tombstone. A change writes all parts again, and deletes those that are left over. So
compaction keeps exactly the last value's parts.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from sqlite3 import Connection

_PART_BYTES = 2**19
_LEAST_PART_BYTES = 256
# `data` is only there from a part's restoring until its entry has been put together.
_PREPARE = """CREATE TABLE IF NOT EXISTS parts (
    map INTEGER, key BLOB, number INTEGER, data BLOB, PRIMARY KEY (map, key, number))"""


class ValueParts:
    """Knows, in a task's local copy, which entries the changelog has in parts."""

    def __init__(self, sql: Connection) -> None:
        self._sql = sql
        self._counts: dict[tuple[int, bytes], int] = {}  # By map and key.
        sql.execute(_PREPARE)

    @staticmethod
    def is_part(prefix: bytes) -> bool:
        return b"." in prefix

    def messages(
        self, changes: Iterable[tuple[int, bytes, bytes | None]], most_bytes: int
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """Yield the keys and values that store some changes."""
        most_bytes, counts = min(most_bytes, _PART_BYTES) - len(b"000000000.000000:"), self._counts
        for map_id, key, value in changes:
            is_large = value is not None and len(key) + len(value) > most_bytes
            yield b"%d:%b" % (map_id, key), None if is_large else value
            if is_large or (counts and (map_id, key) in counts):
                size = max(most_bytes - len(key), _LEAST_PART_BYTES)
                yield from self._parts(map_id, key, value if value and is_large else b"", size)

    def restore(self, prefix: bytes, changes: Iterable[tuple[bytes, bytes | None]]) -> None:
        map_id, number = map(int, prefix.split(b"."))
        for key, data in changes:
            self._put(map_id, key, number, data, exists=data is not None)

    def join(self) -> None:
        """Put the entries together, once the changelog has been read to its end."""
        sql = self._sql
        parts = sql.execute(
            "SELECT map, key, data FROM parts WHERE data NOT NULL ORDER BY 1, 2, number"
        )
        for place, own in groupby(parts, itemgetter(0, 1)):
            value = b"".join(map(itemgetter(2), own))
            sql.execute("REPLACE INTO entries VALUES (?, ?, ?)", (*place, value))
        sql.execute("UPDATE parts SET data = NULL WHERE data NOT NULL")
        self._counts = dict(Counter(sql.execute("SELECT map, key FROM parts")))

    def _parts(
        self, map_id: int, key: bytes, value: bytes, size: int
    ) -> Iterator[tuple[bytes, bytes | None]]:
        before, count = self._counts.pop((map_id, key), 0), -(-len(value) // size)
        if count:
            self._counts[map_id, key] = count
        for number in range(max(before, count)):
            self._put(map_id, key, number, None, exists=number < count)
            part = value[number * size : (number + 1) * size]
            yield b"%d.%d:%b" % (map_id, number, key), part or None

    def _put(
        self, map_id: int, key: bytes, number: int, data: bytes | None, *, exists: bool
    ) -> None:
        if exists:
            self._sql.execute("REPLACE INTO parts VALUES (?, ?, ?, ?)", (map_id, key, number, data))
        else:
            where = "map = ? AND key = ? AND number = ?"
            self._sql.execute(f"DELETE FROM parts WHERE {where}", (map_id, key, number))
