"""State that has moved from memory to a temporary file. `spilling` decides when it does."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import chain, count
from typing import Any

from tailrace.model.errors import DataError
from tailrace.model.memory import MemoryBudget
from tailrace.operators.map_series import Map, MapSeries
from tailrace.operators.memory_store import MemoryStore, MemoryStores
from tailrace.operators.state_store import Serde, restore
from tailrace.state.backend import SqliteStateStore, StateBackend
from tailrace.state.temporary import TemporaryDatabase

_LOADED_BYTES_PER_ROW = 4096  # Loading this much takes as long as some hundred rows do.
_SPARE_LOADED_BYTES = 2**26


class TemporaryStore(SqliteStateStore):
    """A state store on disk that nothing commits. It forgets windows as one in memory does."""

    is_durable = False

    def __init__(self, backend: StateBackend, owner: str, name: str) -> None:
        super().__init__(backend, owner, name)
        self._values: dict[str, dict[str, Any]] = {}
        self._series: dict[str, MapSeries] = {}
        self._runs: dict[int, Any] = {}

    def fill(self, store: MemoryStore) -> None:
        """Copy a store, and leave it as it is."""
        self._values, self._runs = store.attributes(), store.runs()
        for name, number, entries, serde in store.maps.values():
            self.map(name, number, serde=serde).write(entries)
        for name, (series, _, serde) in store.all_series.items():
            for number, entries in series.maps.items():
                self.map(name, number, serde=serde).write(entries)
            self._series[name] = series

    def series(
        self,
        name: str,
        *,
        in_place: bool,
        serde: Serde | None = None,
        in_memory: Callable[[], MapSeries] = MapSeries,
    ) -> MapSeries:
        series = self._series.pop(name, None) or in_memory()
        series.move(partial(self.map, name, in_place=in_place, serde=serde), self.drop)
        return series

    def runs(self) -> dict[int, Any]:
        return self._runs

    def writable(self, entries: Map) -> Map:
        return entries

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        restore(owner, self._values.pop(name, {}))


class SpilledState:
    """The state of those queries and tables of one dataflow that have spilled."""

    def __init__(self, budget: MemoryBudget, *, may_give_up: bool) -> None:
        """With `may_give_up`, it raises rather than spend nearly all its time loading state."""
        self._database = TemporaryDatabase(budget.page_cache_bytes)
        self._backend = StateBackend(self._database, budget)
        self._backend.cache.on_too_large = self._note_too_large
        if may_give_up:
            self._backend.cache.on_large_load = self._note_large_load
        self._loaded_bytes = 0  # Of large values, beyond what the rows since have made up for.
        self._owners: dict[str, MemoryStores] = {}
        self._numbers = count()
        self._too_large: dict[MemoryStores, int] = {}

    def take(self, stores: MemoryStores, is_wanted: Callable[[str], bool]) -> list[str]:
        """Move some stores here. Return the names of those whose operators must be made again."""
        owner, filled = f"owner {next(self._numbers)}", {}
        try:
            with self._database.explained():
                for name, store in stores.by_name.items():
                    if store.is_used and is_wanted(name):
                        filled[name] = TemporaryStore(self._backend, owner, name)
                        filled[name].fill(store)
        except TypeError:
            self._backend.discard(owner)
            raise
        for name in filled:  # Generated code refers to them in cycles, which may never be freed.
            for entries in chain.from_iterable(stores.by_name[name].dictionaries()):
                entries.clear()
        self._owners[owner] = stores
        stores.by_name, stores.on_disk = {}, partial(self._open, owner, filled)
        return list(filled)

    def scratch_store(self) -> TemporaryStore:
        return TemporaryStore(self._backend, "scratch", "scratch")

    def after_rows(self, count: int) -> dict[MemoryStores, int]:
        """Count rows, as they can make values grow. Return who has a value that is too large."""
        self._loaded_bytes = max(self._loaded_bytes - count * _LOADED_BYTES_PER_ROW, 0)
        self._backend.cache.note(count)
        too_large, self._too_large = self._too_large, {}
        return too_large

    def keep_only(self, wanted: Collection[MemoryStores]) -> None:
        for owner in [owner for owner, stores in self._owners.items() if stores not in wanted]:
            self._backend.discard(owner)
            del self._owners[owner]

    def close(self) -> None:
        self._backend.close()

    def _open(self, owner: str, filled: dict[str, TemporaryStore], name: str) -> TemporaryStore:
        """As in memory, a store that is asked for again starts empty."""
        if name in filled:
            return filled.pop(name)
        self._backend.discard(owner, name)
        return TemporaryStore(self._backend, owner, name)

    def _note_large_load(self, size: int) -> None:
        self._loaded_bytes += size
        if self._loaded_bytes > 2 * self._database.size() + _SPARE_LOADED_BYTES:
            raise DataError(
                "The query keeps going back to keys that are too large to stay in memory together, "
                "so it would take very long.",
                fix="Raise --max-memory, or write a GRACE PERIOD so that windows close sooner.",
            )

    def _note_too_large(self, owner: str, size: int) -> None:
        if owner in self._owners:
            self._too_large[self._owners[owner]] = size
