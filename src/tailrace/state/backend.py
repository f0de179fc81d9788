"""State stores on disk. A commit writes only the keys and attributes that have changed.

A map's address is its owner, its state store, its name and its number, such as `("query
CTAS_PEAKS_0", "aggregate-1", "groups", 60000)`. In the database, the column that names the state
store is called `shelf`.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, count
from sqlite3 import Connection
from typing import Any

from tailrace.model.memory import MemoryBudget
from tailrace.operators.map_series import MapSeries
from tailrace.operators.state_store import Map, Page, Serde, StateStore, restore, values_of
from tailrace.state.cache import StateCache
from tailrace.state.database import Database
from tailrace.state.entries import Entries
from tailrace.state.maps import Address, StoredMap, unpacked
from tailrace.state.series import StoredSeries
from tailrace.state.sorted_runs import Pair, paged, sorted_pages
from tailrace.state.temporary import TemporaryDatabase
from tailrace.state.timers import StoredTimers


class StateBackend:
    """All state stores of one database. Each has an owner: a query, a source or the engine."""

    def __init__(
        self,
        database: Database | TemporaryDatabase,
        budget: MemoryBudget | None = None,
        cache: StateCache | None = None,
        entries: Entries | None = None,
    ) -> None:
        self.database, self._entries = database, entries
        self.cache = cache or StateCache(budget or MemoryBudget())
        self.changed: set[StoredMap] = set()
        self.scratch_numbers = count()
        self.loads_joins = False  # As in `StateStore`, for the stores that are yet to be made.
        self._stores: dict[tuple[str, str], SqliteStateStore] = {}

    @property
    def sql(self) -> Connection:
        return self.database.sql

    @cached_property
    def entries(self) -> Entries:
        return self._entries or Entries(self.sql)

    @cached_property
    def temporary(self) -> TemporaryDatabase:
        if isinstance(self.database, TemporaryDatabase):
            return self.database
        return TemporaryDatabase(self.cache.budget.page_cache_bytes)

    @cached_property
    def scratch(self) -> "StateBackend":
        """The backend of the maps that are never saved. It is in the temporary database."""
        if self.database is self.temporary:
            return self
        return StateBackend(self.temporary, cache=self.cache)

    def close(self) -> None:
        """Give up its share of the budget, and remove its temporary file."""
        self.cache.close()
        if self._entries:
            self._entries.close()
        self.temporary.close()

    def store(self, owner: str, name: str) -> "SqliteStateStore":
        store = self._stores[owner, name] = SqliteStateStore(self, owner, name)
        return store

    def names(self, owner: str) -> list[str]:
        """Return the names of an owner's state stores that are in use."""
        return [name for own, name in self._stores if own == owner]

    def discard(self, owner: str, name: str | None = None) -> None:
        """Delete one of an owner's state stores, or all."""
        where = "owner = ?1 AND (?2 IS NULL OR shelf = ?2)"
        ids = self.sql.execute(f"SELECT id FROM maps WHERE {where}", (owner, name)).fetchall()
        for (map_id,) in ids:
            self.entries.drop(map_id)
        self.sql.execute(f"DELETE FROM maps WHERE {where}", (owner, name))

        def is_gone(place: tuple[Any, ...]) -> bool:
            return bool(place[0] == owner and name in (None, place[1]))

        self._stores = {place: each for place, each in self._stores.items() if not is_gone(place)}
        self.changed -= {each for each in self.changed if is_gone(each.address)}
        self.cache.members -= [each for each in self.cache.members if is_gone(each.address)]
        if vars(self).get("scratch", self) is not self:
            self.scratch.discard(owner, name)

    def save(self) -> None:
        self.collect()
        self.write()

    def collect(self, owners: Container[str] | None = None) -> None:
        """Put the attributes that have changed, of some owners or of all, into their maps."""
        for (owner, _), store in self._stores.items():
            for callback in store.callbacks if owners is None or owner in owners else ():
                callback()

    def write(self) -> None:
        written = 0
        with self.cache.paused():
            while self.changed:
                written += len((entries := self.changed.pop()).touched)
                entries.save()
        if written:
            self.entries.settle()
        self.cache.note(written)

    def save_early(self, entries: StoredMap) -> None:
        with self.cache.paused(), self.database.explained():
            entries.save(is_commit=False)

    def find(self, address: Address) -> int | None:
        query = "SELECT id FROM maps WHERE (owner, shelf, name, number) = (?, ?, ?, ?)"
        row = self.sql.execute(query, address).fetchone()
        return row and int(row[0])

    def register(self, address: Address) -> int:
        return (
            self.sql.execute("INSERT INTO maps VALUES (NULL, ?, ?, ?, ?)", address).lastrowid or 0
        )

    def drop(self, entries: StoredMap) -> None:
        entries.room = 0
        self.changed.discard(entries)
        self.cache.members.discard(entries)
        if entries.id is not None:
            self.entries.drop(entries.id)
            self.sql.execute("DELETE FROM maps WHERE id = ?", [entries.id])
            entries.id = None


class SqliteStateStore(StateStore):
    """A state store whose maps and attributes are saved at each commit."""

    is_on_disk = is_durable = True

    def __init__(self, backend: StateBackend, owner: str, name: str) -> None:
        self.callbacks: list[Callable[[], None]] = []
        self._backend = backend
        self._place = owner, name
        self.loads_joins = backend.loads_joins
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

    def series(
        self,
        name: str,
        *,
        in_place: bool,
        serde: Serde | None = None,
        in_memory: Callable[[], MapSeries] = MapSeries,
    ) -> MapSeries:
        open_map = partial(self.map, name, in_place=in_place, serde=serde)
        backend = self._backend

        def read(map_id: int, key: Any, packed_key: bytes) -> Any:
            data = backend.entries.get(map_id, packed_key)
            return data and unpacked(serde, key, data)

        return StoredSeries(backend.sql, (*self._place, name), open_map, backend.drop, read)

    def writable(self, entries: Map) -> Map:
        assert isinstance(entries, StoredMap)
        entries.mark_changed()
        return entries.touched

    def write_through(self, entries: Map) -> None:
        assert isinstance(entries, StoredMap)
        entries.may_journal = False

    def note_set(self, count: int) -> None:
        self._backend.cache.note(count)

    def scratch(self, *, in_place: bool, serde: Serde | None = None) -> StoredMap:
        backend = self._backend.scratch
        address = (*self._place, "scratch", next(backend.scratch_numbers))
        entries = StoredMap(backend, address, None, in_place=in_place, resident=False, serde=serde)
        entries.shares_values = not in_place
        return entries

    def timers(self) -> StoredTimers:
        return StoredTimers(self._place, self._backend.cache, self._backend.temporary)

    def in_order(self, keys: Iterable[Any]) -> Iterable[Any]:
        pages = paged((key, None) for key in keys)
        return (key for key, _ in chain.from_iterable(self._sorted(pages)))

    def pages(self, entries: Map) -> Iterable[Page]:
        if not isinstance(entries, StoredMap):
            return super().pages(entries)
        if entries.is_whole:
            return super().pages(entries.copy())
        return (
            ([key for key, _ in page], [entries.unpacked(*pair) for pair in page])
            for page in self._sorted(entries.packed_pages())
        )

    def numbers(self, name: str) -> list[int]:
        query = "SELECT number FROM maps WHERE (owner, shelf, name) = (?, ?, ?) ORDER BY number"
        return [number for (number,) in self._backend.sql.execute(query, (*self._place, name))]

    def drop(self, entries: Map) -> None:
        if isinstance(entries, StoredMap):
            entries.drop()

    def take(self, entries: Map) -> Map:
        assert isinstance(entries, StoredMap)
        if not entries.is_whole:
            return entries
        taken = entries.copy()
        entries.drop()
        entries.touched, entries.cached = {}, {}  # The last window's map may still be referred to.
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

    def _sorted(self, pages: Iterable[list[Pair]]) -> Iterator[list[Pair]]:
        return sorted_pages(pages, self._backend.temporary, self._backend.cache.budget.sort_bytes)
