"""State stores in memory that remember what they have given out, so that it can be written."""

from collections.abc import Callable, Iterator
from typing import Any

from tailrace.operators.map_series import Map, MapSeries
from tailrace.operators.state_store import Extra, Serde, StateStore, restore, values_of
from tailrace.operators.timers import Timers

_NOTHING: dict[Any, Any] = {}


class KeyedState(StateStore):
    """The state store of one key under TIME PER KEY. It is saved as one value of a map.

    It has no reference to the operator that refers to it, so both are freed as soon as they are
    evicted.
    """

    __slots__ = ("_saved_maps", "_saved_values", "kept", "maps")

    def __init__(self, data: Any = None) -> None:
        self._saved_maps: dict[tuple[str, int], Map] = data[0] if data else _NOTHING
        self._saved_values: dict[str, dict[str, Any]] = data[1] if data else _NOTHING
        self.maps: dict[int, tuple[str, int, Map, Serde | None]] = {}  # By the map's `id()`.
        self.kept: list[tuple[str, tuple[str, ...]]] = []

    def map(
        self,
        name: str,
        number: int = 0,
        *,
        in_place: bool = True,
        resident: bool = False,
        serde: Serde | None = None,
    ) -> Map:
        entries: Map = {}
        if self._saved_maps:
            entries = self._saved_maps.pop((name, number), entries)
            if serde:
                entries = {key: serde.unpack(key, value) for key, value in entries.items()}
        self.maps[id(entries)] = name, number, entries, serde
        return entries

    def numbers(self, name: str) -> list[int]:
        saved = self._saved_maps
        return sorted(number for known, number in saved if known == name) if saved else []

    def drop(self, entries: Map) -> None:
        self.maps.pop(id(entries), None)

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        self.kept.append((name, attributes))
        if name in self._saved_values:
            restore(owner, self._saved_values.pop(name))

    def pack(self, owner: object) -> Any:
        maps = {
            (name, number): {key: serde.pack(each) for key, each in own.items()} if serde else own
            for name, number, own, serde in self.maps.values()
            if own
        }
        return [maps, {name: values_of(owner, attributes) for name, attributes in self.kept}]


class MemoryStore(KeyedState):
    """The state store of an operator, until its query's state has to move to disk."""

    __slots__ = ("_owners", "_runs", "all_series", "all_timers", "extras")

    def __init__(self) -> None:
        super().__init__()
        self._owners: dict[str, tuple[object, tuple[str, ...]]] = {}
        self.all_series: dict[str, tuple[MapSeries, bool, Serde | None]] = {}
        self.all_timers: list[Timers[Any]] = []
        self._runs: dict[int, Any] = {}
        self.extras: list[Extra] = []

    @property
    def is_used(self) -> bool:
        return bool(self.maps or self.all_series or self.all_timers or self._owners)

    def series(
        self,
        name: str,
        *,
        in_place: bool,
        serde: Serde | None = None,
        in_memory: Callable[[], MapSeries] = MapSeries,
    ) -> MapSeries:
        self.all_series[name] = (series := in_memory()), in_place, serde
        return series

    def timers(self) -> Timers[Any]:
        self.all_timers.append(timers := Timers[Any]())
        return timers

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        self._owners[name] = owner, attributes

    def runs(self) -> dict[int, Any]:
        return self._runs

    def count_memory(self, extra: Extra) -> None:
        self.extras.append(extra)

    def attributes(self) -> dict[str, dict[str, Any]]:
        return {name: values_of(*kept) for name, kept in self._owners.items()}

    def dictionaries(self) -> Iterator[list[Any]]:
        """Yield all that it holds, as lists of dictionaries that have the same kind of entries."""
        by_name: dict[str, list[Map]] = {}
        for name, _, entries, _ in self.maps.values():
            by_name.setdefault(name, []).append(entries)
        yield from by_name.values()
        yield from ([*series.maps.values()] for series, _, _ in self.all_series.values())
        yield from ([timers.items] for timers in self.all_timers)


class MemoryStores:
    """Makes the state stores of one query or source that has no data folder."""

    def __init__(self) -> None:
        self.by_name: dict[str, MemoryStore] = {}
        self.on_disk: Callable[[str], StateStore] | None = None  # Set once the state has moved.

    @property
    def is_used(self) -> bool:
        """Whether any state is in memory."""
        return any(store.is_used for store in self.by_name.values())

    def __call__(self, name: str) -> StateStore:
        if self.on_disk is not None:
            return self.on_disk(name)
        store = self.by_name[name] = MemoryStore()
        return store
