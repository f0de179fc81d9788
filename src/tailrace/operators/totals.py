"""Aggregate state that belongs to no window."""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

from tailrace.functions.routines import History
from tailrace.operators.base import (
    FOREVER,
    Accumulator,
    Operator,
    Place,
)
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.operators.state_store import Map, Serde, StateStore


class Totals(PartialAggregate):
    """GROUP BY without a window: its groups never close."""

    emit: Callable[[Iterable[tuple[None, None, Any, Accumulator | None]]], None]
    merge: Callable[[Accumulator, Accumulator], None] | None = None  # Set if parts can be merged.
    merges_exactly = False
    # Over a table, for state of the first release. One returns a group's accumulator in today's
    # shape, and the other takes an entry of `added` into the aggregates that are computed anew.
    reshape: Callable[[Accumulator], Accumulator]
    add_again: Callable[..., None]

    def __init__(self, store: StateStore, final: bool, *, is_grouped: bool = True) -> None:
        self._is_grouped = is_grouped  # If not, there is one group, even over no rows.
        self.final = final  # If set, each group is emitted once, at the end of the input.
        self.store = store
        self.groups = store.map("groups")
        # Over a table: the group and the arguments that each row last added, so that they can be
        # retracted when the row changes.
        self.added = store.map("added", in_place=False)
        self.is_migrated = False
        store.keep("totals", self, "is_migrated")

    def migrate(self) -> None:
        """The loop calls this before a table's first row, if some aggregate has a migration."""
        for key, old in self.groups.items():
            self.groups[key] = self.reshape(old)
        for entry in self.added.values():
            self.add_again(*entry)
        self.is_migrated = True

    def finish(self) -> None:
        if not (self._is_grouped or self.groups or self.store.runs()):
            self.emit([(None, None, (), None)])
        elif self.final:
            for keys, accumulators in self.store.last_pages(self.groups, 0):
                self.emit(zip(repeat(None), repeat(None), keys, accumulators))

    @property
    def is_mergeable(self) -> bool:
        return self.merge is not None

    @property
    def takes_runs(self) -> bool:
        return self.is_mergeable and self.merges_exactly

    def parts(self) -> dict[int, Map]:
        return {0: self.groups}

    def merge_group(self, own: Accumulator, later: Accumulator) -> None:
        assert self.merge is not None
        self.merge(own, later)

    def accumulators(self) -> Iterable[tuple[Place, Accumulator]]:
        return (((None, key), self.groups[key]) for key in self.groups)

    def snapshot(self) -> Iterable[object]:
        return [*self.groups.items(), *((None, *entry) for entry in self.added.items())]


class Histories(Operator):
    """The state that some aggregates keep across windows, as TIME_WEIGHTED_AVG does."""

    def __init__(self, store: StateStore, makers: Iterable[Callable[[], History] | None]) -> None:
        self.each = [make() if make else None for make in makers]
        self._before_ms = -FOREVER
        for number, history in enumerate(filter(None, self.each)):
            serde = Serde(history.pack, history.unpack)
            history.steps = store.map("steps", number, serde=serde)

    def forget(self, before_ms: int) -> None:
        self._before_ms = before_ms
        for history in filter(None, self.each):
            history.forget(before_ms)

    def newest_ms(self) -> int:
        return max(history.newest_ms() for history in filter(None, self.each))

    def snapshot(self) -> Iterable[object]:
        for number, history in enumerate(filter(None, self.each)):
            yield from ((number, entry) for entry in history.snapshot(self._before_ms))

    @property
    def memory_ms(self) -> int:
        return 0
