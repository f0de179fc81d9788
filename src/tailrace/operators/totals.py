"""Aggregate state that belongs to no window."""

from collections.abc import Callable, Iterable
from typing import Any

from tailrace.functions.routines import History
from tailrace.model.keys import in_order
from tailrace.operators.base import Cells, Operator


class Totals(Operator):
    """GROUP BY without a window: its groups never close."""

    emit: Callable[[Iterable[tuple[None, None, Any, Cells]]], None]

    def __init__(self, final: bool) -> None:
        self.final = final  # Only each group's last row is wanted, at the end of the input.
        self.groups: dict[Any, Cells] = {}
        # Over a table: the group and the arguments that each of its rows last gave.
        self.added: dict[Any, tuple[Any, ...]] = {}

    def finish(self) -> None:
        if self.final:
            self.emit((None, None, key, self.groups[key]) for key in in_order(self.groups))

    def all_cells(self) -> Iterable[Cells]:
        return self.groups.values()

    def snapshot(self) -> Iterable[object]:
        return [*self.groups.items(), *((None, *entry) for entry in self.added.items())]


class Histories(Operator):
    """What each of a query's aggregates remembers across windows, if anything."""

    def __init__(self, makers: Iterable[Callable[[], History] | None]) -> None:
        self.each = [make() if make else None for make in makers]

    def forget(self, before_ms: int) -> None:
        for history in self.each:
            if history is not None:
                history.forget(before_ms)
