"""For a rollup with an aggregate that keeps a history: the point that each child has put there.

A history has one value for each group and time, that of the last child to give one. When that child
changes or is deleted, the value goes back to that of the child before it, or is removed.
"""

from collections.abc import Sequence
from typing import Any

from tailrace.functions.routines import History
from tailrace.operators.state_store import StateStore
from tailrace.operators.tables import ByWindow


class ChildPoints(ByWindow):
    """By time, and then by history and group: each child's value, in order of arrival."""

    def __init__(self, store: StateStore, histories: Sequence[History], keep_ms: int) -> None:
        super().__init__(store, keep_ms)
        self._histories = histories

    def clear(self, key: Any, time_ms: int) -> None:
        """Remove a group's point, so that any point that `settle` finds there is a new one."""
        for history in self._histories:
            history.pop(key, time_ms)

    def settle(self, key: Any, time_ms: int, child: Any) -> None:
        """Note what a child has added since `clear`, if anything, and put the right point back."""
        points = self.at(time_ms)
        for number, history in enumerate(self._histories):
            values = points.pop((number, key), {})
            values.pop(child, None)
            if (value := history.pop(key, time_ms)) is not None:
                values[child] = value
            if values:
                points[number, key] = values
                history.add(key, time_ms, next(reversed(values.values())))

    def remove(self, key: Any, time_ms: int, child: Any) -> None:
        self.clear(key, time_ms)
        self.settle(key, time_ms, child)
