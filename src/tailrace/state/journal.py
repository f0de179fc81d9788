"""One map's journal: its latest changes, which are not in the table `entries` yet.

In memory it is a dictionary. On disk it is some rows of the table `journal`, each with many
changes, and reading those in order gives the dictionary back. That may also bring back changes
which have been moved to `entries` since. They are still the latest of their keys, so that is safe.
"""

from collections.abc import Sequence
from functools import cached_property
from sqlite3 import Connection

from msgspec import msgpack

Changes = dict[bytes, bytes | None]  # By packed key. None is a deletion.

_BYTES_PER_CHANGE = 160  # In memory, apart from the contents of its key and value.
_ROW_BYTES = 2**20

_decode = msgpack.Decoder(tuple[list[bytes], list[bytes | None]]).decode


class Journal:
    def __init__(self, sql: Connection, map_id: int, written: int = 0, size: int = 0) -> None:
        self._sql, self.map_id = sql, map_id
        self._written, self._written_bytes = written, size  # What its rows hold.
        self._to_move: list[bytes] = []  # The rest of a pass over the keys, the lowest last.
        self.busy_at = 0  # The number of the last commit that gave it many changes.

    @cached_property
    def changes(self) -> Changes:
        changes: Changes = {}
        query = "SELECT changes FROM journal WHERE map = ? ORDER BY id"
        for (data,) in self._sql.execute(query, [self.map_id]):
            changes.update(zip(*_decode(data), strict=True))
        return changes

    @property
    def memory_bytes(self) -> int:
        count = len(self.changes) if "changes" in vars(self) else self._written
        return count * (_BYTES_PER_CHANGE + self._written_bytes // max(self._written, 1))

    def add(self, keys: list[bytes], values: Sequence[bytes | None]) -> None:
        self.changes.update(zip(keys, values, strict=True))
        if not self.shorten(len(keys)):
            self._write(keys, values)

    def take(self, count: int) -> tuple[list[bytes], list[bytes | None]]:
        """Remove some changes. Each call goes on from the last one's keys, in their order."""
        self._to_move = self._to_move or sorted(self.changes, reverse=True)
        keys = self._to_move[: -count - 1 : -1]
        del self._to_move[-count:]
        return keys, list(map(self.changes.pop, keys))

    def shorten(self, unwritten: int = 0) -> bool:
        """Write the rows anew, if half of what they hold is not needed. Say whether it was."""
        if self._written + unwritten <= 2 * len(self.changes):
            return False
        self.erase()
        self._write(list(self.changes), list(self.changes.values()))
        return True

    def erase(self) -> None:
        self._sql.execute("DELETE FROM journal WHERE map = ?", [self.map_id])
        self._written = self._written_bytes = 0

    def _write(self, keys: list[bytes], values: Sequence[bytes | None]) -> None:
        start, count = 0, 4096
        while some := keys[start : start + count]:
            data = msgpack.encode((some, values[start : start + count]))
            row = self.map_id, len(some), data
            self._sql.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?)", row)
            self._written += len(some)
            self._written_bytes += len(data)
            start, count = start + count, max(count * _ROW_BYTES // len(data), 1)
