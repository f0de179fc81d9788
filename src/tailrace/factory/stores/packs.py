"""Named entries in folders, kept many to a compressed row.

Neighbours in a folder differ in a few digits, so a pack of them is a few percent of their size. A
write adds a pack to each folder that it touches. Small packs are *loose*, and are merged once there
are enough. Where two packs hold one name, the one with the higher id is right.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter

from msgspec import msgpack

from tailrace.factory.stores.database import Database
from tailrace.factory.stores.interfaces import LAST_KEY

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Entries = dict[str, tuple[bytes, int | None]]  # Each name's body and ttl.

_ENOUGH_ENTRIES, _MOST_ENTRIES = 32, 256
_LARGE_BYTES = 32_768  # Compressed. Images gain nothing from being merged.
_LONGEST_LOOSE_MS = 15 * 60_000
_DECODER = msgpack.Decoder(Entries)


class Packs:
    def __init__(self, database: Database, clock: Callable[[], int]) -> None:
        self._database, self._clock = database, clock
        self._compressor = zstd.ZstdCompressor(level=1)
        self._loose: dict[str, tuple[int, int]] | None = None  # How many entries, and since when.
        self._unwritten: dict[str, Entries] = {}
        database.before_commit, database.after_rollback = self._write, self._unwritten.clear

    def add(self, folders: Mapping[str, Entries]) -> None:
        """While commits are put off, entries gather in memory, and so make fewer packs."""
        with self._database.batch():
            for folder, entries in folders.items():
                known = self._unwritten.get(folder)
                self._unwritten[folder] = entries if known is None else known | entries
            if folders and not self._database.is_deferring:
                self._write()

    def _write(self, needed: str | None = None) -> None:
        """Make packs of the entries in memory, unless only a folder that has none is needed."""
        if not (self._unwritten if needed is None else needed in self._unwritten):
            return
        with self._database.batch():
            loose, now_ms = self._loose_folders(), self._clock()
            rows = []
            while self._unwritten:
                folder, entries = self._unwritten.popitem()
                rows += self._rows(folder, entries, may_be_loose=True)
                if added := rows[-1][3]:
                    count, since_ms = loose.get(folder, (0, now_ms))
                    loose[folder] = count + added, since_ms
            self._insert(rows)

    def read(
        self, folder: str, first: str = "", last: str = LAST_KEY, *, descending: bool = False
    ) -> Iterator[tuple[str, bytes, int | None]]:
        """Yield the live entries in this range, with only overlapping packs open at once."""
        self._write(folder)
        rows = self._database.run(
            "SELECT first, last, id, entries FROM packs"
            " WHERE folder = ? AND last >= ? AND first <= ?",
            (folder, first, last),
        )
        now, runs = self._clock() // 1000, _overlapping(rows)
        for run in reversed(runs) if descending else runs:
            entries = _unpack(run)
            for name in sorted(entries, reverse=descending):
                body, ttl = entries[name]
                if first <= name <= last and (ttl is None or ttl > now):
                    yield name, body, ttl

    def folders(self, prefix: str) -> list[str]:
        self._write()
        query = "SELECT DISTINCT folder FROM packs WHERE folder BETWEEN ? AND ? ORDER BY folder"
        return [folder for [folder] in self._database.run(query, (prefix, prefix + LAST_KEY))]

    def erase(self, *folders: str) -> None:
        with self._database.batch():
            self._write()
            self._database.change("DELETE FROM packs WHERE folder = ?", zip(folders))
            for folder in folders:
                self._loose_folders().pop(folder, None)

    def trim(self, folder: str, last: str) -> None:
        """Delete the packs that have no name after this one."""
        self._database.change("DELETE FROM packs WHERE folder = ? AND last <= ?", [(folder, last)])

    def merge(self) -> Iterator[None]:
        """Merge the loose packs that are due, a folder at each step."""
        with self._database.batch():
            loose, old_ms = self._loose_folders(), self._clock() - _LONGEST_LOOSE_MS
            due = [
                folder
                for folder, (count, since_ms) in loose.items()
                if count >= _ENOUGH_ENTRIES or since_ms <= old_ms
            ]
        for folder in due:
            with self._database.batch():
                self._merge(folder)
                loose.pop(folder, None)
            yield

    def _merge(self, folder: str) -> None:
        # The result gets the highest id, so it must take in all that came after its oldest part.
        packs = self._database.run(
            "SELECT id, entries FROM packs WHERE folder = ?1"
            " AND id >= (SELECT MIN(id + 0) FROM packs WHERE folder = ?1 AND loose)",
            (folder,),
        )
        if packs:
            self._database.change("DELETE FROM packs WHERE id = ?", [pack[:1] for pack in packs])
            self._insert(self._rows(folder, _unpack(packs), may_be_loose=False))

    def _rows(
        self, folder: str, entries: Entries, *, may_be_loose: bool
    ) -> list[tuple[str, str, str, int, int | None, bytes]]:
        names, rows = sorted(entries), []
        packs = -(-len(names) // _MOST_ENTRIES)
        size = -(-len(names) // packs)
        for start in range(0, len(names), size):
            some = names[start : start + size]
            pack = entries if packs == 1 else {name: entries[name] for name in some}
            blob = self._compressor.compress(msgpack.encode(pack), zstd.ZstdCompressor.FLUSH_FRAME)
            is_loose = may_be_loose and len(some) < _ENOUGH_ENTRIES and len(blob) < _LARGE_BYTES
            ttls = set(map(itemgetter(1), pack.values()))
            ttl = None if None in ttls else max(ttls)
            rows.append((folder, some[0], some[-1], len(some) * is_loose, ttl, blob))
        return rows

    def _insert(self, rows: Iterable[tuple[object, ...]]) -> None:
        self._database.change("INSERT INTO packs VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)

    def _loose_folders(self) -> dict[str, tuple[int, int]]:
        if self._loose is None:
            query = "SELECT folder, SUM(loose) FROM packs WHERE loose GROUP BY folder"
            self._loose = {name: (n, self._clock()) for name, n in self._database.run(query)}
        return self._loose


def _overlapping(rows: list[tuple[str, str, int, bytes]]) -> list[list[tuple[int, bytes]]]:
    runs: list[list[tuple[int, bytes]]] = []
    reach = ""
    for first, last, id_, blob in sorted(rows):
        if not runs or first > reach:
            runs.append([])
        runs[-1].append((id_, blob))
        reach = max(reach, last)
    return runs


def _unpack(packs: list[tuple[int, bytes]]) -> Entries:
    entries: Entries = {}
    for _, blob in sorted(packs):
        entries |= _DECODER.decode(zstd.decompress(blob))
    return entries
