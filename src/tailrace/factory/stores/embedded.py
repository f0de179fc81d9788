"""The table and the objects in one SQLite file.

An item with a revision is a row. All else, which is nearly everything, is in compressed packs.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from operator import attrgetter
from os import PathLike

from tailrace.factory.contract.times import Clock, system_clock
from tailrace.factory.stores.database import Database
from tailrace.factory.stores.interfaces import LAST_KEY, Item, Stores, Upload
from tailrace.factory.stores.layout import day_folder, day_in
from tailrace.factory.stores.packs import Entries, Packs
from tailrace.factory.stores.queue import EmbeddedQueue
from tailrace.factory.stores.uploads import UploadTarget

_ITEMS, _OBJECTS = "items:", "objects:"
_LIVE_ITEMS = "SELECT pk, sk, body, ttl, revision FROM items WHERE (ttl IS NULL OR ttl > ?)"
_EXPIRED_PER_STEP, _FOLDERS_PER_STEP = 200, 20


def open_embedded(
    folder: str | PathLike[str],
    *,
    read_only: bool = False,
    clock: Clock = system_clock,
    bucket: str = "aegis-bucket-data",
    upload_url: str = "http://127.0.0.1:8088/factory/uploads",
) -> Stores:
    """Items expire by `clock`. `upload_url` is where a server calls `objects.uploads.accept`."""
    opened = ExitStack()
    database = opened.enter_context(closing(Database(folder, read_only=read_only)))
    packs = Packs(database, clock)
    [[signing_key]] = database.run("SELECT signing_key FROM secret")

    def tidy() -> Iterator[None]:
        for table in ("items", "packs"):
            expired = f"SELECT rowid FROM {table} WHERE ttl <= ? LIMIT {_EXPIRED_PER_STEP}"
            delete = f"DELETE FROM {table} WHERE rowid IN ({expired})"
            while database.change(delete, [[clock() // 1000]]):
                yield
        yield from packs.merge()
        database.may_have_space = True

    @cache
    def committed() -> Stores:
        return opened.enter_context(closing(open_embedded(folder, read_only=True, clock=clock)))

    objects = EmbeddedObjects(packs, bucket, upload_url, signing_key, clock)
    table = EmbeddedTable(database, packs, clock)
    queue = EmbeddedQueue(table, table.trim, database, lambda: committed().table)
    return Stores(
        table,
        objects,
        database.batch,
        tidy,
        opened.close,
        objects.expire,
        database,
        queue,
        database.shrink,
    )


class EmbeddedTable:
    write_lag_ms = 0

    def __init__(self, database: Database, packs: Packs, clock: Clock) -> None:
        self._database, self._packs, self._clock = database, packs, clock

    def get(self, pk: str, sk: str) -> Item | None:
        now = self._clock() // 1000
        for row in self._database.run(f"{_LIVE_ITEMS} AND pk = ? AND sk = ?", (now, pk, sk)):
            return Item(*row)
        return next((Item(pk, *it) for it in self._packs.read(_folder(pk, sk), sk, sk)), None)

    def query(
        self,
        pk: str,
        prefix: str,
        first: str = "",
        last: str = LAST_KEY,
        *,
        descending: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        first, last = prefix + first, prefix + last
        order = "DESC" if descending else "ASC"
        rows = self._database.run(
            f"{_LIVE_ITEMS} AND pk = ? AND sk BETWEEN ? AND ? ORDER BY sk {order} LIMIT ?",
            (self._clock() // 1000, pk, first, last, -1 if limit is None else limit),
        )
        entries = self._packs.read(_folder(pk, prefix), first, last, descending=descending)
        kinds = (Item(*row) for row in rows), (Item(pk, *entry) for entry in entries)
        return islice(heapq.merge(*kinds, key=attrgetter("sk"), reverse=descending), limit)

    def put(self, items: Sequence[Item]) -> None:
        rows, folders = [], defaultdict[str, Entries](dict)
        for item in items:
            if item.revision:
                rows.append((item.pk, item.sk, item.ttl, item.revision, item.body))
            else:
                folders[_folder(item.pk, item.sk)][item.sk] = item.body, item.ttl
        with self._database.batch():
            self._database.change("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?)", rows)
            self._packs.add(folders)

    def swap(self, item: Item) -> bool:
        if item.revision:
            statement = (
                "UPDATE items SET ttl = ?3, revision = ?4 + 1, body = ?5"
                " WHERE pk = ?1 AND sk = ?2 AND revision = ?4 AND (ttl IS NULL OR ttl > ?6)"
            )
        else:
            statement = (
                "INSERT INTO items VALUES (?1, ?2, ?3, ?4 + 1, ?5) ON CONFLICT (pk, sk)"
                " DO UPDATE SET ttl = ?3, revision = 1, body = ?5 WHERE ttl <= ?6"
            )
        row = item.pk, item.sk, item.ttl, item.revision, item.body, self._clock() // 1000
        return self._database.change(statement, [row]) == 1

    def remove(self, item: Item) -> None:
        statement = "DELETE FROM items WHERE pk = ? AND sk = ? AND revision = ?"
        self._database.change(statement, [(item.pk, item.sk, item.revision)])

    def trim(self, pk: str, first: str, last: str) -> None:
        """Delete a range of items. Those that share a pack with a later one stay for now."""
        with self._database.batch():
            statement = "DELETE FROM items WHERE pk = ? AND sk BETWEEN ? AND ?"
            self._database.change(statement, [(pk, first, last)])
            self._packs.trim(_folder(pk, last), last)

    def erase(self, pk: str) -> None:
        with self._database.batch():
            self._database.change("DELETE FROM items WHERE pk = ?", [[pk]])
            for folder in self._packs.folders(prefix := f"{_ITEMS}{pk}#"):
                if "#" not in folder.removeprefix(prefix):  # Else it is of a longer key.
                    self._packs.erase(folder)


class EmbeddedObjects:
    def __init__(
        self, packs: Packs, bucket: str, upload_url: str, signing_key: bytes, clock: Clock
    ) -> None:
        self.bucket = bucket
        self.uploads = UploadTarget(self.put, upload_url, signing_key, clock)
        self._packs = packs

    def get(self, key: str) -> bytes | None:
        folder, name = _split(key)
        return next((body for _, body, _ in self._packs.read(_OBJECTS + folder, name, name)), None)

    def keys(self, prefix: str) -> Iterator[str]:
        return (key for key, _ in self.scan(prefix))

    def scan(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        parent, start = _split(prefix)
        ranges = [(_OBJECTS + parent, start)] if start else []
        ranges += [(folder, "") for folder in self._packs.folders(_OBJECTS + prefix)]
        for folder, first in ranges:
            for name, body, _ in self._packs.read(folder, first, first + LAST_KEY):
                yield folder.removeprefix(_OBJECTS) + name, body

    def put(self, objects: Mapping[str, bytes]) -> None:
        folders = defaultdict[str, Entries](dict)
        for key, body in objects.items():
            cut = key.rfind("/") + 1
            folders[key[:cut]][key[cut:]] = body, None
        self._packs.add({_OBJECTS + folder: entries for folder, entries in folders.items()})

    def erase(self, folder: str) -> None:
        for _ in self._erase(self._packs.folders(_OBJECTS + folder)):
            pass

    def expire(self, before_ms: int) -> Iterator[None]:
        first_day, folders = day_folder(max(before_ms, 0)), self._packs.folders(_OBJECTS)
        yield from self._erase([it for it in folders if (day_in(it) or first_day) < first_day])

    def _erase(self, folders: list[str]) -> Iterator[None]:
        for start in range(0, len(folders), _FOLDERS_PER_STEP):
            self._packs.erase(*folders[start : start + _FOLDERS_PER_STEP])
            yield

    def presign(self, upload: Upload) -> tuple[str, dict[str, str]]:
        return self.uploads.sign(upload), {"Content-Type": upload.content_type}


def _folder(pk: str, sk: str) -> str:
    return f"{_ITEMS}{pk}#{sk.partition('#')[0]}"


def _split(key: str) -> tuple[str, str]:
    folder, slash, name = key.rpartition("/")
    return folder + slash, name
