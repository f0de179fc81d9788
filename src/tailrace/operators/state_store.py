"""State stores: where an operator keeps its state. In memory they give plain dictionaries.

`state.backend` has the implementation on disk, whose maps keep only some entries in memory. An
operator that is made with a store which was used before finds its state there. That is how it
survives a restart, and also how it moves from memory to disk. The names of maps and of kept
attributes are therefore part of the stored format.
"""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from msgspec import Struct, convert, to_builtins

from tailrace.model.keys import in_order
from tailrace.operators.map_series import Map as Map
from tailrace.operators.map_series import MapSeries
from tailrace.operators.timers import Timers

# Some keys of a map in order, and their values.
Page = tuple[list[Any], Iterable[Any]]
# Returns an object that is to be measured, and a number of bytes to add to that.
Extra = Callable[[], tuple[object, int]]


class Runs(Protocol):
    """Parts of a map's groups that are on disk: see `state.partial_runs`."""

    def merged(self, own: Iterable[Page]) -> Iterable[Page]:
        """Return the groups in order, with those that are still in the map merged in."""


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

    __slots__ = ()

    is_on_disk = False  # Its maps and timers may hold more than fits in memory.
    is_durable = False  # It outlives the process, too.
    # A stream join has all its rows in memory as well, until its owner calls `leave_memory`.
    loads_joins = False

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

        With `in_place`, the caller may change a value for as long as it refers to it within one
        turn, and the change is saved. A `resident` map stays in memory whole, so it must be small.
        """
        return {}

    def series(
        self,
        name: str,
        *,
        in_place: bool,
        serde: Serde | None = None,
        in_memory: Callable[[], MapSeries] = MapSeries,
    ) -> MapSeries:
        """Return all the maps with this name. A data folder opens them only when they are used."""
        return in_memory()

    def scratch(self, *, in_place: bool, serde: Serde | None = None) -> Map:
        """Return an empty map that is never saved. It is for what can be worked out again."""
        return {}

    def timers(self) -> Timers[Any]:
        """Return timers, whose items must be keys. They are not saved, so a restart sets them."""
        return Timers()

    def in_order(self, keys: Iterable[Any]) -> Iterable[Any]:
        """Read all of some keys, and return them in order."""
        return in_order(list(keys))

    def pages(self, entries: Map) -> Iterable[Page]:
        """Return a map's entries in the order of their keys. The values must not be changed."""
        keys = in_order(list(entries))
        return [(keys, map(entries.get, keys))] if keys else []

    def runs(self) -> dict[int, Any]:
        """Return the `Runs` of a partial aggregate, by the number of their map."""
        return {}

    def last_pages(self, entries: Map, number: int) -> Iterable[Page]:
        """Like `pages`, for the end of the input: a map's runs are merged in, and dropped."""
        runs: Runs | None = self.runs().pop(number, None)
        return self.pages(entries) if runs is None else runs.merged(self.pages(entries))

    def writable(self, entries: Map) -> Map:
        """Return the fastest object for setting a map's keys. It is valid until the next commit."""
        return entries

    def write_through(self, entries: Map) -> None:
        """Say that a map's entries seldom change. Call it before any is set."""

    def note_set(self, count: int) -> None:
        """Be told, in a long turn, how many keys were set through `writable`."""

    def count_memory(self, extra: Extra) -> None:
        """Have the budget count memory that the operator needs outside its maps."""

    def numbers(self, name: str) -> list[int]:
        """Return, in order, the numbers of the stored maps that have this name."""
        return []

    def drop(self, entries: Map) -> None:
        """Delete a map."""

    def take(self, entries: Map) -> Map:
        """Return the fastest object for the last use of a map. `drop` that afterwards."""
        return entries

    def keep(self, name: str, owner: object, *attributes: str) -> None:
        """Save some attributes of an object at each commit, and restore any saved values now."""

    def before_saving(self, callback: Callable[[], None]) -> None:
        """Have a function called at the start of each commit."""


MEMORY = StateStore()


def values_of(owner: object, attributes: tuple[str, ...]) -> dict[str, Any]:
    return {attribute: getattr(owner, attribute) for attribute in attributes}


def restore(owner: object, values: dict[str, Any]) -> None:
    for attribute, value in values.items():
        setattr(owner, attribute, value)
