"""Aggregate state that belongs to no window."""

from collections.abc import Callable, Iterable
from typing import Any

from tailrace.functions.routines import History
from tailrace.model.keys import in_order
from tailrace.operators.base import FOREVER, Cells, Gatherer, Operator, merge_groups
from tailrace.operators.state_store import Map, Packing, Shelf


class Totals(Gatherer):
    """GROUP BY without a window: its groups never close."""

    emit: Callable[[Iterable[tuple[None, None, Any, Cells]]], None]
    merge: Callable[[Cells, Cells], None] | None = None  # Set if parts can be merged.

    def __init__(self, shelf: Shelf, final: bool) -> None:
        self.final = final  # Only each group's last row is wanted, at the end of the input.
        self.groups = shelf.map("groups")
        # Over a table: the group and the arguments that each of its rows last gave.
        self.added = shelf.map("added", in_place=False)

    def finish(self) -> None:
        if self.final:
            self.emit((None, None, key, self.groups[key]) for key in in_order(self.groups))

    @property
    def gathers(self) -> bool:
        return self.merge is not None

    def parts(self) -> dict[int, Map]:
        return {0: self.groups}

    def gather(self, start_ms: int, groups: Iterable[tuple[Any, Cells]]) -> None:
        assert self.merge is not None
        merge_groups(self.groups, groups, self.merge)

    def all_cells(self) -> Iterable[Cells]:
        return map(self.groups.__getitem__, self.groups)

    def snapshot(self) -> Iterable[object]:
        return [*self.groups.items(), *((None, *entry) for entry in self.added.items())]


class Histories(Operator):
    """What each of a query's aggregates remembers across windows, if anything."""

    def __init__(self, shelf: Shelf, makers: Iterable[Callable[[], History] | None]) -> None:
        self.each = [make() if make else None for make in makers]
        self._before_ms = -FOREVER
        for number, history in enumerate(filter(None, self.each)):
            packing = Packing(history.pack, history.unpack)
            history.steps = shelf.map("steps", number, resident=True, packing=packing)

    def forget(self, before_ms: int) -> None:
        self._before_ms = before_ms
        for history in filter(None, self.each):
            history.forget(before_ms)

    def snapshot(self) -> Iterable[object]:
        for number, history in enumerate(filter(None, self.each)):
            yield from ((number, entry) for entry in history.snapshot(self._before_ms))

    @property
    def memory_ms(self) -> int:
        return 0
