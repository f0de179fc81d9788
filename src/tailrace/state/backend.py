"""State stores on disk. A commit writes only the keys and attributes that have changed.

A map's address is its owner, its state store, its name and its number, such as `("query
CTAS_PEAKS_0", "aggregate-1", "groups", 60000)`. In the database, the column that names the state
store is called `shelf`.
"""

from collections.abc import Callable, Container
from functools import partial
from typing import Any
from weakref import WeakSet

from tailrace.operators.state_store import Map, Serde, StateStore, restore, values_of
from tailrace.state.database import Database
from tailrace.state.maps import Address, StoredMap
from tailrace.state.series import StoredSeries

# How many entries all caches together may hold between commits.
MAX_CACHED_ENTRIES = 100_000


class StateBackend:
    """All state stores of a data folder. Each has an owner: a query, a source or the engine."""

    def __init__(self, database: Database) -> None:
        self.sql = database.sql
        self.changed: set[StoredMap] = set()
        self._stores: dict[tuple[str, str], SqliteStateStore] = {}
        self._caching: WeakSet[StoredMap] = WeakSet()
        self._cached = 0

    def store(self, owner: str, name: str) -> "SqliteStateStore":
        store = self._stores[owner, name] = SqliteStateStore(self, owner, name)
        return store

    def names(self, owner: str) -> list[str]:
        """Return the names of an owner's state stores that are in use."""
        return [name for own, name in self._stores if own == owner]

    def discard(self, owner: str, name: str | None = None) -> None:
        """Delete one of an owner's state stores, or all."""
        where = "owner = ?1 AND (?2 IS NULL OR shelf = ?2)"
        ids = f"SELECT id FROM maps WHERE {where}"
        self.sql.execute(f"DELETE FROM entries WHERE map IN ({ids})", (owner, name))
        self.sql.execute(f"DELETE FROM maps WHERE {where}", (owner, name))

        def is_gone(place: tuple[Any, ...]) -> bool:
            return bool(place[0] == owner and name in (None, place[1]))

        self._stores = {place: each for place, each in self._stores.items() if not is_gone(place)}
        self.changed -= {each for each in self.changed if is_gone(each.address)}

    def save(self) -> None:
        self.collect()
        self.write()

    def collect(self, owners: Container[str] | None = None) -> None:
        """Put the attributes that have changed, of some owners or of all, into their maps."""
        for (owner, _), store in self._stores.items():
            for callback in store.callbacks if owners is None or owner in owners else ():
                callback()

    def write(self) -> None:
        while self.changed:
            self.changed.pop().save()
        self.trim()

    def trim(self) -> None:
        """Empty the caches if they are full. Call it only when no looked-up value is in use."""
        if self._cached > MAX_CACHED_ENTRIES:
            while self._caching:
                self._caching.pop().evict()
            self._cached = 0

    def sizes(self) -> dict[str, int]:
        """Return the number of entries of each owner. It reads all keys."""
        query = "SELECT owner, count(*) FROM maps JOIN entries ON map = id GROUP BY owner"
        return dict(self.sql.execute(query))

    def find(self, address: Address) -> int | None:
        query = "SELECT id FROM maps WHERE (owner, shelf, name, number) = (?, ?, ?, ?)"
        row = self.sql.execute(query, address).fetchone()
        return row and int(row[0])

    def register(self, address: Address) -> int:
        return (
            self.sql.execute("INSERT INTO maps VALUES (NULL, ?, ?, ?, ?)", address).lastrowid or 0
        )

    def note_cached(self, entries: StoredMap, count: int) -> None:
        self._caching.add(entries)
        self._cached += count

    def drop(self, entries: StoredMap) -> None:
        self.changed.discard(entries)
        self._caching.discard(entries)
        if entries.id is not None:
            self.sql.execute("DELETE FROM entries WHERE map = ?", [entries.id])
            self.sql.execute("DELETE FROM maps WHERE id = ?", [entries.id])
            entries.id = None


class SqliteStateStore(StateStore):
    """A state store whose maps and attributes are saved at each commit."""

    is_durable = True

    def __init__(self, backend: StateBackend, owner: str, name: str) -> None:
        self.callbacks: list[Callable[[], None]] = []
        self._backend = backend
        self._place = owner, name
        self._attributes: Map | None = None

    def map(
        self,
        name: str,
        number: int = 0,
        *,
        in_place: bool = True,
        resident: bool = False,
        serde: Serde | None = None,
    ) -> StoredMap:
        backend, address = self._backend, (*self._place, name, number)
        map_id = backend.find(address)
        return StoredMap(
            backend, address, map_id, in_place=in_place, resident=resident, serde=serde
        )

    def series(self, name: str, *, in_place: bool, serde: Serde | None = None) -> StoredSeries:
        open_map = partial(self.map, name, in_place=in_place, serde=serde)
        return StoredSeries(self._backend.sql, (*self._place, name), open_map, self._backend.drop)

    def writable(self, entries: Map) -> Map:
        assert isinstance(entries, StoredMap)
        self._backend.changed.add(entries)
        return entries.touched

    def numbers(self, name: str) -> list[int]:
        query = "SELECT number FROM maps WHERE (owner, shelf, name) = (?, ?, ?) ORDER BY number"
        return [number for (number,) in self._backend.sql.execute(query, (*self._place, name))]

    def drop(self, entries: Map) -> None:
        assert isinstance(entries, StoredMap)
        self._backend.drop(entries)

    def take(self, entries: Map) -> dict[Any, Any]:
        taken = dict(entries.items())
        self.drop(entries)
        return taken

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        if self._attributes is None:
            self._attributes = self.map("attributes", in_place=False, resident=True)
        kept = self._attributes
        restore(owner, kept.get(name, {}))

        def save() -> None:
            if (values := values_of(owner, attributes)) != kept.get(name):
                kept[name] = values

        self.callbacks.append(save)

    def before_saving(self, callback: Callable[[], None]) -> None:
        self.callbacks.append(callback)
