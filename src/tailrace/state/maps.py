"""A dictionary on disk, with a cache in front that also records what has changed."""

from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from sqlite3 import Connection
from typing import Any, Protocol

from tailrace.operators.state_store import Serde
from tailrace.state.values import pack, pack_all, unpack, unpack_key

Address = tuple[str, str, str, int]  # Owner, state store, name and number.

_ABSENT: Any = object()
_PAGE = 1024


class MapOwner(Protocol):
    """What a map needs from the state backend, which saves all maps and bounds their caches."""

    sql: Connection
    changed: set["StoredMap"]  # The maps that the next commit must save.

    def register(self, address: Address) -> int:
        """Add a map to the database, and return its id."""

    def note_cached(self, entries: "StoredMap", count: int) -> None:
        """Count entries that a map has added to its cache."""


class StoredMap(MutableMapping[Any, Any]):
    """One map of a state store in SQLite.

    Its keys come in no set order. A value that was reached by iterating must not be changed in
    place, because that change would not be saved.
    """

    __slots__ = (
        "__weakref__",
        "_backend",
        "_in_place",
        "_is_whole",
        "_serde",
        "address",
        "cached",
        "id",
        "is_resident",
        "touched",
    )

    def __init__(
        self,
        backend: MapOwner,
        address: Address,
        map_id: int | None,
        *,
        in_place: bool,
        resident: bool,
        serde: Serde | None,
    ) -> None:
        self.address = address
        self.id = map_id  # Its id in the database, or None until it is first saved.
        self.is_resident = resident
        # The entries that changed since the last save. The value _ABSENT marks a deletion.
        self.touched: dict[Any, Any] = {}
        # Copies of entries on disk. An entry in `touched` is newer.
        self.cached: dict[Any, Any] = {}
        self._backend = backend
        self._in_place = in_place
        self._serde = serde
        self._is_whole = map_id is None  # Whether every entry on disk is in the cache.
        if resident:
            self.cached, self._is_whole = dict(self._stored()), True

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def get(self, key: Any, default: Any = None) -> Any:
        if key in self.touched:
            value = self.touched[key]
        else:
            value = self.cached.get(key, _ABSENT)
            if value is _ABSENT and not self._is_whole:
                value = self._load(key)
            if value is not _ABSENT and self._in_place:
                self[key] = value
        return default if value is _ABSENT else value

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, _ABSENT)) is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.touched:
            self._backend.changed.add(self)
        self.touched[key] = value

    def __delitem__(self, key: Any) -> None:
        self[key] = _ABSENT

    def pop(self, key: Any, default: Any = _ABSENT) -> Any:
        if (value := self.get(key, _ABSENT)) is not _ABSENT:
            self[key] = _ABSENT
            return value
        if default is _ABSENT:
            raise KeyError(key)
        return default

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self.pairs())

    def __len__(self) -> int:
        self.save()
        if self._is_whole:
            return len(self.cached)
        query = "SELECT count(*) FROM entries WHERE map = ?"
        return int(self._backend.sql.execute(query, [self.id]).fetchone()[0])

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """Yield the entries. The map may change meanwhile; a large one is read page by page."""
        if not self._is_whole:
            self.save()
            return self._stored()
        return (pair for pair in (self.cached | self.touched).items() if pair[1] is not _ABSENT)

    def save(self) -> None:
        """Write the entries that changed, in the open transaction."""
        if not self.touched:
            return
        backend, packed = self._backend, self._serde.pack if self._serde else None
        self.id = self.id or backend.register(self.address)
        gone = [key for key, value in self.touched.items() if value is _ABSENT]
        for key in gone:
            del self.touched[key]
            self.cached.pop(key, None)
        map_id, values = self.id, self.touched.values()
        keys = pack_all(list(self.touched))
        data = pack_all(list(map(packed, values) if packed else values))
        backend.sql.executemany(
            f"INSERT OR REPLACE INTO entries VALUES ({map_id:d}, ?, ?)",
            zip(keys, data, strict=True),
        )
        if gone:
            deletion = f"DELETE FROM entries WHERE map = {map_id:d} AND key = ?"
            backend.sql.executemany(deletion, ([pack(key)] for key in gone))
        self._cache(self.touched)
        self.touched.clear()

    def evict(self) -> None:
        self.cached.clear()
        self._is_whole = self.id is None

    def _cache(self, entries: dict[Any, Any]) -> None:
        before = len(self.cached)
        self.cached.update(entries)
        if not self.is_resident:
            self._backend.note_cached(self, len(self.cached) - before)

    def _load(self, key: Any) -> Any:
        query = "SELECT value FROM entries WHERE map = ? AND key = ?"
        row = self._backend.sql.execute(query, (self.id, pack(key))).fetchone()
        if row is None:
            return _ABSENT
        value = self._unpacked(key, row[0])
        if not self._in_place:
            self._cache({key: value})
        return value

    def _unpacked(self, key: Any, data: bytes) -> Any:
        return self._serde.unpack(key, unpack(data)) if self._serde else unpack(data)

    def _stored(self) -> Iterator[tuple[Any, Any]]:
        query = (
            f"SELECT key, value FROM entries WHERE map = ? AND key > ? ORDER BY key LIMIT {_PAGE}"
        )
        last = b""
        while self.id and (page := self._backend.sql.execute(query, (self.id, last)).fetchall()):
            for last, data in page:
                key = unpack_key(last)
                yield key, self._unpacked(key, data)


class _Items(ItemsView[Any, Any]):
    _mapping: StoredMap

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping.pairs()


class _Values(ValuesView[Any]):
    _mapping: StoredMap

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.pairs())
