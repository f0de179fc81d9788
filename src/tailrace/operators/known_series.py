"""MAX_SERIES: a stream takes the first so many series, and refuses the records of all others.

That keeps ids which never repeat, such as one in each topic name, from filling the machine.
"""

from collections.abc import Iterable
from typing import Any

from tailrace.model.sources import SeriesLimit
from tailrace.operators.base import Operator
from tailrace.operators.state_store import StateStore


class KnownSeries(Operator):
    """The loop lets a record through if its series is in `keys`, and else asks `admit`."""

    limit: SeriesLimit

    def __init__(self, store: StateStore) -> None:
        self._stored = store.map("series", in_place=False)
        self.keys = set(self._stored)  # The limit bounds it, so it can all be in memory.
        self.refused = 0  # Records, not series.
        self.columns: tuple[str, ...] = ()
        store.keep("series", self, "refused", "columns")

    def follow(self, limit: SeriesLimit) -> None:
        """Set the limit, which CREATE OR REPLACE can change. Lowering it removes no series."""
        if self.columns != limit.columns:
            self.rewind()
        self.limit, self.columns = limit, limit.columns

    @property
    def message(self) -> str:
        names = ", ".join(self.limit.columns)
        return f"Its series ({names}) is new, and MAX_SERIES allows only {self.limit.most:,}."

    def admit(self, key: Any) -> bool:
        if len(self.keys) >= self.limit.most:
            self.refused += 1
            return False
        self.keys.add(key)
        self._stored[key] = True
        return True

    def rewind(self) -> bool:
        self._stored.clear()
        self.keys.clear()
        self.refused = 0
        return True

    def snapshot(self) -> Iterable[object]:
        return self.keys
