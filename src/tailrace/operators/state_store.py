"""State stores: where an operator keeps its state. In memory they give plain dictionaries.

`state.backend` has the implementation on disk, whose maps save the keys that changed. An operator
that is made with a store which was used before finds its state there. The names of maps and of kept
attributes are therefore part of the stored format.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec import Struct, convert, to_builtins

from tailrace.operators.map_series import Map as Map
from tailrace.operators.map_series import MapSeries


class Serde(Struct, frozen=True):
    """Converts a map's values to plain data that can be stored, and back."""

    pack: Callable[[Any], Any]
    unpack: Callable[[Any, Any], Any]  # Takes the key and the data.


def serde_of(type_: type) -> Serde:
    """Return the serde of a Struct, whose fields may hold any SQL values."""
    pack = partial(to_builtins, builtin_types=(bytes, Decimal))
    return Serde(pack, lambda key, data: convert(data, type_))


class StateStore:
    """The maps and attributes of one operator. This base class keeps them in memory."""

    is_durable = False

    def map(
        self,
        name: str,
        number: int = 0,
        *,
        in_place: bool = True,
        resident: bool = False,
        serde: Serde | None = None,
    ) -> Map:
        """Return the map with this name and number. The number is often a window's start.

        With `in_place`, the caller may change a value right after looking it up, and the change is
        saved. A `resident` map stays in memory whole, so a key gives the same object every time.
        """
        return {}

    def series(self, name: str, *, in_place: bool, serde: Serde | None = None) -> MapSeries:
        """Return all the maps with this name. On disk, they are opened only when they are used."""
        return MapSeries()

    def writable(self, entries: Map) -> Map:
        """Return the fastest object for setting a map's keys. It is valid until the next commit."""
        return entries

    def numbers(self, name: str) -> list[int]:
        """Return, in order, the numbers of the stored maps that have this name."""
        return []

    def drop(self, entries: Map) -> None:
        """Delete a map."""

    def take(self, entries: Map) -> dict[Any, Any]:
        """Delete a map, and return what it held."""
        assert isinstance(entries, dict)
        return entries

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        """Save some attributes of an object at each commit, and restore any saved values now."""

    def before_saving(self, callback: Callable[[], None]) -> None:
        """Have a function called at the start of each commit."""


MEMORY = StateStore()


class KeyedState(StateStore):
    """The state store of one key under TIME PER KEY. It is saved as one value of a map."""

    def __init__(self, data: Any = None) -> None:
        self._saved_maps: dict[tuple[str, int], Map] = data[0] if data else {}
        self._saved_values: dict[str, dict[str, Any]] = data[1] if data else {}
        self._maps: dict[tuple[str, int], tuple[Map, Serde | None]] = {}
        self._kept: dict[str, tuple[object, tuple[str, ...]]] = {}

    def map(
        self,
        name: str,
        number: int = 0,
        *,
        in_place: bool = True,
        resident: bool = False,
        serde: Serde | None = None,
    ) -> Map:
        saved = self._saved_maps.pop((name, number), {})
        entries = {k: serde.unpack(k, value) for k, value in saved.items()} if serde else saved
        self._maps[name, number] = entries, serde
        return entries

    def numbers(self, name: str) -> list[int]:
        return sorted(number for known, number in self._saved_maps if known == name)

    def drop(self, entries: Map) -> None:
        del self._maps[next(place for place, (own, _) in self._maps.items() if own is entries)]

    def take(self, entries: Map) -> dict[Any, Any]:
        self.drop(entries)
        return super().take(entries)

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        self._kept[name] = owner, attributes
        restore(owner, self._saved_values.get(name, {}))

    def pack(self) -> Any:
        maps = {
            place: {key: serde.pack(value) for key, value in own.items()} if serde else own
            for place, (own, serde) in self._maps.items()
        }
        return [maps, {name: values_of(*kept) for name, kept in self._kept.items()}]


def values_of(owner: object, attributes: tuple[str, ...]) -> dict[str, Any]:
    return {attribute: getattr(owner, attribute) for attribute in attributes}


def restore(owner: object, values: dict[str, Any]) -> None:
    for attribute, value in values.items():
        setattr(owner, attribute, value)
