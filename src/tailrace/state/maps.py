"""A dictionary on disk, with a cache in front that also records what has changed."""

from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from itertools import chain, compress, islice, repeat
from operator import is_
from sys import getrefcount
from typing import Any, Protocol

from tailrace.operators.state_store import Serde
from tailrace.state.cache import StateCache
from tailrace.state.entries import FEWEST_PACKED, Entries
from tailrace.state.values import pack, pack_all, unpack, unpack_key

Address = tuple[str, str, str, int]  # Owner, state store, name and number.

_ABSENT: Any = object()
_UNCHANGING = frozenset({type(None), bool, int, float, str, bytes, tuple, object})
# The reference count that `_in_use` sees for a value that only its dictionary refers to.
[_UNUSED] = map(getrefcount, {0: [0]}.values())
_FEWEST_TO_FILTER = _FEWEST_TO_RELEASE = 1024
_PACKED_AT_ONCE = 1024
_MOST_ROOM = 256


class MapOwner(Protocol):
    """What a map needs from the state backend, which saves all maps and bounds their caches."""

    cache: StateCache
    changed: set["StoredMap"]  # The maps that the next commit must save.

    @property
    def entries(self) -> Entries: ...

    def register(self, address: Address) -> int:
        """Add a map to the database, and return its id."""

    def save_early(self, entries: "StoredMap") -> None:
        """Write a map's changes in the middle of a transaction."""

    def drop(self, entries: "StoredMap") -> None: ...


class StoredMap(MutableMapping[Any, Any]):
    """One map of a state store in SQLite.

    Its keys come in no set order. A value that was reached by iterating must not be changed in
    place, because that change would not be saved.

    Entries can leave memory at any use of any map. A value that some code still refers to stays,
    because that code may be about to change it.
    """

    __slots__ = (
        "__weakref__",
        "_backend",
        "_cache",
        "_salt",
        "_serde",
        "address",
        "cached",
        "id",
        "in_place",
        "is_resident",
        "is_whole",
        "may_journal",
        "may_pack",
        "room",
        "shares_values",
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
        self.in_place, self.is_resident = in_place, resident
        self.may_journal = True  # A journal takes memory, and saves little on large, new entries.
        self.may_pack = False  # If set, it is compressed on disk once it is left alone.
        self.shares_values = False  # If set, its values never change, and other maps may have them.
        # The entries that changed since the last save. The value _ABSENT marks a deletion.
        self.touched: dict[Any, Any] = {}
        # Copies of entries on disk. An entry in `touched` is newer.
        self.cached: dict[Any, Any] = {}
        self.is_whole = map_id is None  # Whether every entry on disk is in the cache.
        # How many keys a loop may itself put into `touched`, from `cached` or as new ones.
        self.room = 0
        self._backend, self._cache, self._serde = backend, backend.cache, serde
        self._salt = 0  # If set, the cache's key filter has all keys that are only on disk.
        if resident:
            self.cached, self.is_whole = dict(self._stored()), True

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @property
    def is_read_often(self) -> bool:
        return self.in_place

    def get(self, key: Any, default: Any = None) -> Any:
        if key in self.touched:
            value = self.touched[key]
            return default if value is _ABSENT else value
        if key in self.cached:
            if not self.in_place:
                return self.cached[key]
            value = self[key] = self.cached.pop(key)
            return value
        if self.is_whole or (self._salt and not self._cache.key_filter.may_have(self._salt, key)):
            return default
        return self._load(key, default)

    def group(self, key: Any, new: Any) -> Any:
        """Return a value that is to be changed in place. If the key has none, it gets `new`."""
        if (value := self.get(key)) is None:
            value = self[key] = new
        if self.is_whole:  # It is counted in advance, so it must be small beside what is there.
            self.room = min(len(self.touched) // 8, _MOST_ROOM)
            self._cache.countdown -= self.room
        return value

    def copy(self) -> dict[Any, Any]:
        """Return the entries of a map that is whole in memory."""
        entries = self.cached | self.touched
        if _has_deletions(self.touched):
            return {key: value for key, value in entries.items() if value is not _ABSENT}
        return entries

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, _ABSENT)) is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.touched:
            self.mark_changed()
        self.touched[key] = value
        cache = self._cache
        cache.countdown -= 1
        if cache.countdown < 0:
            cache.check()

    def __delitem__(self, key: Any) -> None:
        if self.id is None:
            self.touched.pop(key, None)
        else:
            self[key] = _ABSENT

    def pop(self, key: Any, default: Any = _ABSENT) -> Any:
        if (value := self.get(key, _ABSENT)) is not _ABSENT:
            del self[key]
            return value
        if default is _ABSENT:
            raise KeyError(key)
        return default

    def __iter__(self) -> Iterator[Any]:
        if self.is_whole:
            return iter(self.copy())
        self._backend.save_early(self)
        return map(unpack_key, self._backend.entries.keys(self.id or 0))

    def __len__(self) -> int:
        if self.id is None:
            return len(self.touched)
        self._backend.save_early(self)
        return self._backend.entries.count(self.id)

    def __bool__(self) -> bool:
        if any(value is not _ABSENT for value in self.touched.values()):
            return True
        return next(iter(self), _ABSENT) is not _ABSENT

    def clear(self) -> None:
        for key in self:
            del self[key]

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """Yield the entries. The map may change meanwhile; a large one is read page by page."""
        if not self.is_whole:
            self._backend.save_early(self)
            return self._stored()
        return iter(self.copy().items())

    def packed_pages(self) -> Iterator[list[tuple[Any, bytes]]]:
        """Yield the entries, with values that `unpacked` reads."""
        self._backend.save_early(self)
        for page in self._backend.entries.pages(self.id or 0):
            yield [(unpack_key(key), data) for key, data in page]

    def unpacked(self, key: Any, data: bytes) -> Any:
        return unpacked(self._serde, key, data)

    def mark_changed(self) -> None:
        self._backend.changed.add(self)
        if not self.is_resident:
            self._cache.members.add(self)

    def save(self, *, is_commit: bool = True) -> None:
        """Write the entries that changed, in the open transaction."""
        self.room = 0
        if not (touched := self.touched):
            return
        in_use = {} if is_commit or self.shares_values else self._in_use()
        if _has_deletions(touched):
            gone = [key for key, value in touched.items() if value is _ABSENT]
            for key in gone:
                del touched[key]
                self.cached.pop(key, None)
            self._backend.entries.delete(self.id or 0, pack_all(gone))
        if touched:
            self.write(touched)
        self.cached.update(touched)
        touched.clear()
        for key, value in in_use.items():
            touched[key] = value
            del self.cached[key]

    def write(self, entries: Mapping[Any, Any]) -> None:
        """Put entries on disk, and not in the cache."""
        self.id = self.id or self._backend.register(self.address)
        values, data = iter(entries.values()), list[bytes]()
        while some := list(islice(values, _PACKED_AT_ONCE)):
            data += pack_all(list(map(self._serde.pack, some)) if self._serde else some)
        stored = self._backend.entries
        is_small = self.is_whole and len(self.cached) + len(entries) < FEWEST_PACKED
        packs = self.may_pack and not is_small
        may_journal = self.may_journal and (not packs or stored.is_busy(self.id))
        (stored.put if may_journal else stored.put_through)(self.id, pack_all(list(entries)), data)
        if packs:
            stored.pack_when_idle(self.id, len(data))
        self._cache.note_written(sum(map(len, data)))

    def drop(self) -> None:
        self._backend.drop(self)

    def dictionaries(self) -> list[dict[Any, Any]]:
        return [self.touched, self.cached]

    def evict(self) -> None:
        for key in self.cached.keys() & self.touched.keys():  # Or the value would seem in use.
            del self.cached[key]
        self._backend.save_early(self)
        if self.is_whole and len(self.cached) >= _FEWEST_TO_FILTER:
            self._salt = hash(self.address) or 1
        if self._salt:
            self._cache.key_filter.add(self._salt, self.cached)
        self.is_whole &= not self.cached
        self.cached.clear()

    def release(self) -> None:
        """Free the memory of many changes now, and not only at the next commit."""
        if len(self.touched) >= _FEWEST_TO_RELEASE:
            self._backend.save_early(self)
            self.cached.clear()
            self.is_whole, self._salt = False, 0

    def _in_use(self) -> dict[Any, Any]:
        touched = self.touched
        keys = compress(touched, map(_UNUSED.__lt__, map(getrefcount, touched.values())))
        return {key: touched[key] for key in keys if type(touched[key]) not in _UNCHANGING}

    def _load(self, key: Any, default: Any) -> Any:
        if (data := self._backend.entries.get(self.id or 0, pack(key))) is None:
            return default
        value = unpacked(self._serde, key, data)
        if self.in_place:
            self[key] = value
        else:
            if not self.cached:
                self._cache.members.add(self)
            self.cached[key] = value
        self._cache.note_loaded(len(data))
        return value

    def _stored(self) -> Iterator[tuple[Any, Any]]:
        for packed, data in chain.from_iterable(self._backend.entries.pages(self.id or 0)):
            key = unpack_key(packed)
            yield key, unpacked(self._serde, key, data)


def unpacked(serde: Serde | None, key: Any, data: bytes) -> Any:
    return serde.unpack(key, unpack(data)) if serde else unpack(data)


def _has_deletions(touched: dict[Any, Any]) -> bool:
    return any(map(is_, touched.values(), repeat(_ABSENT)))


class _Items(ItemsView[Any, Any]):
    _mapping: StoredMap

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping.pairs()


class _Values(ValuesView[Any]):
    _mapping: StoredMap

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.pairs())
